"""Three ways in which a feature ends up with little weight, and what that does to a probe."""

import dataclasses
from typing import Any

import numpy as np

from jaxcl.probes import ProbeSettings, ridge
from jaxcl.probes.rows import Rows, Scaling
from jaxcl.probes.scores import mean_and_interval
from jaxcl.theory.closed_form import feature_weights, layer_indicator
from jaxcl.theory.linear import train_linear

SHOTS = 3
_DRAWS = 400
_POOL = 2000
_PENALTY = 0.3


@dataclasses.dataclass(frozen=True)
class Case:
    phi: tuple[float, ...]
    alpha: tuple[float, ...]
    sigma: float
    rank: int


# In each, a feature is further from the best-kept kind the later it comes.
CASES = {
    "disrupted": Case((1,) * 6, (0, 0.15, 0.3, 0.45, 0.6, 0.95), sigma=0.1, rank=5),
    "too weak": Case((1, 0.7, 0.5, 0.35, 0.25, 0.05), (0.1,) * 6, sigma=1, rank=5),
    "too strong": Case((1, 1.5, 2.5, 4, 6, 0.05), (0.1,) * 6, sigma=1, rank=5),
}


def examine(case: Case, seed: int) -> dict[str, Any]:
    """Sets trained weights beside predicted ones, and few-label probes beside the indicator."""
    numbers = (case.phi, case.alpha, case.sigma, case.rank)
    maps = dict(zip(("pre", "post"), train_linear(*numbers, seed=seed), strict=True))
    predicted = dict(zip(maps, feature_weights(*numbers), strict=True))
    trained = {layer: np.linalg.norm(matrix, axis=0) for layer, matrix in maps.items()}
    probes = []
    for target in np.flatnonzero(predicted["pre"]).tolist():
        accuracy = {
            layer: few_label_accuracy(matrix, target, seed) for layer, matrix in maps.items()
        }
        probes.append(
            {
                "feature": target,
                "indicator": layer_indicator(*numbers, target),
                **{layer: mean_and_interval(by_draw) for layer, by_draw in accuracy.items()},
                "pre_less_post": mean_and_interval(accuracy["pre"] - accuracy["post"]),
            }
        )
    return {
        **dataclasses.asdict(case),
        "predicted": {layer: weights.tolist() for layer, weights in predicted.items()},
        "trained": {layer: weights.tolist() for layer, weights in trained.items()},
        "largest_error": max(float(np.abs(trained[k] - predicted[k]).max()) for k in maps),
        "probes": probes,
    }


def few_label_accuracy(layer: np.ndarray, target: int, seed: int) -> np.ndarray:
    """Gives each draw's accuracy on a task whose features are all ±1 and whose label is one."""
    rng = np.random.default_rng(seed)
    inputs = rng.choice([-1.0, 1.0], (2 * _POOL, layer.shape[1]))
    features, labels = inputs @ layer.T, (inputs[:, target] > 0).astype(int)
    pools = [np.flatnonzero(labels[:_POOL] == label) for label in (0, 1)]
    draws = np.concatenate([rng.choice(pool, (_DRAWS, SHOTS)) for pool in pools], axis=1)
    scaling = Scaling.of(features, np.arange(_POOL))
    queries = Rows(features, labels, np.arange(_POOL, 2 * _POOL), scaling, ProbeSettings())
    predicted = ridge.predict(features, labels, draws, scaling, queries, _PENALTY)
    return (predicted == queries.labels).mean(axis=1)
