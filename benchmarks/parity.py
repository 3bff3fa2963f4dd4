"""Losses and probes on the device, against the same sums in float64."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier

from jaxcl import losses
from jaxcl.probes import ProbeSettings, linear
from jaxcl.probes.knn import knn_ranking
from jaxcl.probes.rows import Rows, Scaling

_PENALTY = 1e-4


def errors() -> dict[str, float]:
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=6000)
    features = (rng.normal(size=(10, 128))[labels] + 4 * rng.normal(size=(6000, 128))).astype("f")
    return _loss_errors(features[:1024] / 40, labels[:512]) | _probe_errors(features, labels)


def _loss_errors(z: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    functions: dict[str, Callable[..., jax.Array]] = {
        "nt_xent": functools.partial(losses.nt_xent, temperature=0.1),
        "supcon": functools.partial(losses.supcon, labels=jax.device_put(labels), temperature=0.1),
        "spectral": losses.spectral,
    }
    found = {}
    for name, function in functions.items():
        differentiate = jax.jit(jax.value_and_grad(function))
        single = jax.device_get(differentiate(*np.split(z, 2)))
        with jax.enable_x64(True):
            double = jax.device_get(differentiate(*np.split(z.astype(np.float64), 2)))
        for part, ours, exact in zip(("value", "gradient"), single, double, strict=True):
            found[f"{name} {part}"] = float(np.abs(ours - exact).max() / np.abs(exact).max())
    return found


def _probe_errors(features: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    settings, (fit, test) = ProbeSettings(), np.split(np.arange(len(labels)), [5000])
    scaling = Scaling.of(features, fit)
    bank, queries = (Rows(features, labels, rows, scaling, settings) for rows in (fit, test))
    x = (features.astype(np.float64) - scaling.mean) / scaling.scale

    exact = LogisticRegression(C=1 / (_PENALTY * len(fit)), tol=1e-10, max_iter=1000)
    shares = exact.fit(x[fit], labels[fit]).predict_proba(x[fit])
    minimum = log_loss(labels[fit], shares) + _PENALTY / 2 * (exact.coef_**2).sum()
    objective = linear.LinearProbe(bank, 10, settings).fit(_PENALTY).objective

    voters = KNeighborsClassifier(
        settings.knn_neighbours,
        metric="cosine",
        weights=lambda distances: np.exp(-distances / settings.knn_temperature),
    )
    votes = voters.fit(x[fit], labels[fit]).predict(x[test])
    return {
        "linear probe's objective": float(abs(objective - minimum) / minimum),
        "kNN's answers": float(np.mean(knn_ranking([bank], queries, 10, settings)[:, 0] != votes)),
    }
