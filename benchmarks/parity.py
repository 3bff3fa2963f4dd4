"""Results on the device, against the same sums in a wider type or on the CPU."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import jax
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.steps import Trainer
from benchmarks.workloads import PLAIN, TUNED, random_pictures
from jaxcl import losses
from jaxcl.augment import ViewSettings, make_views, row_keys
from jaxcl.probes import ProbeSettings, linear
from jaxcl.probes.knn import knn_ranking
from jaxcl.probes.rows import Rows, Scaling
from jaxcl.runtime.devices import DeviceSettings, make_mesh

_FITTED = 5000
_PENALTY = 1 / _FITTED  # What scikit-learn takes by default.


def step_errors(config: Any, changes: dict[str, Any]) -> dict[str, list[float]]:
    """Gives the relative errors of one step's loss and gradient, against plain float32's."""
    # With these, one update is minus the gradient.
    descent = {"name": "sgd", "learning_rate": 1, "rate_scaling": "none", "weight_decay": 0}
    changes = changes | {f"optimizer.{key}": value for key, value in descent.items()}

    def take_step(precision: str, kernels: dict[str, bool]) -> tuple[float, np.ndarray]:
        with jax.default_matmul_precision("highest" if precision == "float32" else None):
            trainer = Trainer(config, changes | kernels | {"train.precision": precision})
        before, loss = _flat(trainer.state.weights.params), trainer.take_steps(1)
        return loss, before - _flat(trainer.state.weights.params)

    variants: dict[str, tuple[str, dict[str, bool]]] = {
        "plain float32": ("float32", PLAIN),
        "tuned float32": ("float32", TUNED),
        "plain bfloat16": ("bfloat16", PLAIN),
        "tuned bfloat16": ("bfloat16", TUNED),
    }
    with ThreadPoolExecutor() as pool:  # They compile side by side.
        exact, *found = pool.map(take_step, *zip(*variants.values(), strict=True))
    return {
        name: list(map(_relative_error, results, exact))
        for name, results in zip(list(variants)[1:], found, strict=True)
    }


def _flat(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)], dtype=np.float64)


def _relative_error(found: Any, exact: Any) -> float:
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


def errors(require: Literal["any", "gpu"]) -> dict[str, float]:
    make_mesh(DeviceSettings(require=require))
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=6000)
    features = (rng.normal(size=(10, 128))[labels] + 4 * rng.normal(size=(6000, 128))).astype("f")
    found = _loss_errors(features[:1024] / 40, labels[:512]) | _probe_errors(features, labels)
    return found | {"views, against the CPU's": _view_error()}


def _view_error() -> float:
    images, settings = random_pictures(32, 320), ViewSettings(blur_probability=0.5)
    make = jax.jit(lambda x: make_views(x, row_keys(0, 0, np.arange(len(x))), settings, 224))
    on_cpu = make(jax.device_put(images, jax.devices("cpu")[0]))
    return float(np.abs(np.asarray(make(images)) - np.asarray(on_cpu)).max())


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
    settings, (fit, test) = ProbeSettings(), np.split(np.arange(len(labels)), [_FITTED])
    scaling = Scaling.of(features, fit)
    bank, queries = (Rows(features, labels, rows, scaling, settings) for rows in (fit, test))
    x = (features.astype(np.float64) - scaling.mean) / scaling.scale

    exact = LogisticRegression(tol=1e-10, max_iter=1000)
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
