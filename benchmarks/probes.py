"""Our probes and scikit-learn's, on the same rows with the same scaling, grid and stopping rule."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import jaxcl
from jaxcl.probes import ProbeSettings, linear
from jaxcl.probes.knn import knn_ranking
from jaxcl.probes.roles import assign_roles
from jaxcl.probes.rows import Rows, Scaling
from jaxcl.runtime.memory import keep_freed_memory

SETTINGS = ProbeSettings()
Part = tuple[np.ndarray, np.ndarray]


def _load(folder: str) -> list[Part]:
    """Gives the features and labels that fit, tune and score a probe."""
    features = jaxcl.read_features(folder)
    roles = assign_roles(features, "label", 0)
    parts = [
        (features.splits[p.split], p.rows) for p in (roles.fit, roles.validation, roles.evaluation)
    ]
    return [(split.layers["pre"][rows], split.columns["label"][rows]) for split, rows in parts]


def _timed(probe: Callable[[list[Part]], np.ndarray], folder: str, twice: bool) -> dict[str, Any]:
    parts, seconds = _load(folder), []
    for _ in range(1 + twice):
        started = time.perf_counter()
        predicted = probe(parts)
        seconds.append(time.perf_counter() - started)
    accuracy = f"{100 * np.mean(predicted == parts[2][1]):.2f}"
    return {"seconds": seconds[-1], "with compilation": seconds[0], "accuracy": accuracy}


def _as_rows(parts: list[Part]) -> list[Rows]:
    scaling = Scaling.of(parts[0][0], np.arange(len(parts[0][0])))
    return [Rows(x, y, np.arange(len(y)), scaling, SETTINGS) for x, y in parts]


def jaxcl_linear(folder: str) -> dict[str, Any]:
    def probe(parts: list[Part]) -> np.ndarray:
        fit_rows, validation, test = _as_rows(parts)
        solver = linear.LinearProbe(fit_rows, int(fit_rows.labels.max()) + 1, SETTINGS)
        fit, _ = solver.tune(validation)
        return linear.ranking(solver.fit(fit.penalty, fit, [validation]), test)[:, 0]

    keep_freed_memory()
    return _timed(probe, folder, twice=True)


def jaxcl_knn(folder: str) -> dict[str, Any]:
    def probe(parts: list[Part]) -> np.ndarray:
        *bank, test = _as_rows(parts)
        return knn_ranking(bank, test, int(bank[0].labels.max()) + 1, SETTINGS)[:, 0]

    keep_freed_memory()
    return _timed(probe, folder, twice=True)


def sklearn_linear(folder: str) -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression

    def probe(parts: list[Part]) -> np.ndarray:
        # Its tolerance suits coordinates of about unit variance; alpha is converted to match.
        mean, width = parts[0][0].mean(0), parts[0][0].shape[1]
        scale = (parts[0][0] - mean).std()
        (x, y), validation, test = [((x - mean) / scale, y) for x, y in parts]
        model, tried = LogisticRegression(max_iter=SETTINGS.max_iterations, warm_start=True), []
        for penalty in SETTINGS.penalties:
            model.set_params(alpha=penalty * width * len(y)).fit(x, y)
            tried.append((model.score(*validation), penalty, model.coef_, model.intercept_))
            best = max(tried, key=lambda entry: entry[0])
            if max(entry[0] for entry in tried[-2:]) < best[0]:
                break
        x, y = np.concatenate([x, validation[0]]), np.concatenate([y, validation[1]])
        _, penalty, model.coef_, model.intercept_ = best
        return model.set_params(alpha=penalty * width * len(y)).fit(x, y).predict(test[0])

    return _timed(probe, folder, twice=False)


def sklearn_knn(folder: str) -> dict[str, Any]:
    """Takes the faster of its two routes to the same neighbours."""
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.preprocessing import normalize

    def by(metric: str, gap: Callable[[np.ndarray], np.ndarray]) -> dict[str, Any]:
        def probe(parts: list[Part]) -> np.ndarray:
            mean = parts[0][0].mean(0)
            x, y = (np.concatenate(column) for column in zip(*parts[:2], strict=True))
            model = KNeighborsClassifier(
                SETTINGS.knn_neighbours,
                weights=lambda distances: np.exp(-gap(distances) / SETTINGS.knn_temperature),
                metric=metric,
            )
            return model.fit(normalize(x - mean), y).predict(normalize(parts[2][0] - mean))

        return _timed(probe, folder, twice=False)

    routes = [by("cosine", lambda d: d), by("euclidean", lambda d: d**2 / 2)]
    return min(routes, key=lambda route: route["seconds"])
