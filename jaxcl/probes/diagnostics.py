"""What can be said of a layer without labels."""

from typing import Any

import numpy as np

from jaxcl.features import FeatureSplit
from jaxcl.features.store import spread_rows

SAMPLE = 10_000
_LEAST_SPREAD = 0.01
_LEAST_RANK = 1.5
_QUERIES = 10
_NEIGHBOURS = 8


def directions(features: np.ndarray) -> np.ndarray:
    features = np.asarray(features, np.float64)
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-30)


def singular_values(features: np.ndarray) -> np.ndarray:
    tall = features if len(features) >= features.shape[1] else features.T
    return np.sqrt(np.maximum(np.linalg.eigvalsh(tall.T @ tall)[::-1], 0))


def effective_rank(values: np.ndarray) -> float:
    """Computes RankMe (Garrido et al., 2023): the exponential of the singular values' entropy."""
    shares = values[values > 0] / values.sum()
    return float(np.exp(-np.sum(shares * np.log(shares)))) if len(shares) else 0.0


def collapse_check(features: np.ndarray) -> dict[str, Any]:
    """Tells whether the examples all point one way, or lie along one line.

    `spread` is the root-mean-square distance of their directions from the mean direction: 0 when
    all are alike, and about 1 when they cover the sphere.
    """
    sample = np.asarray(features[spread_rows(len(features), SAMPLE)], np.float64)
    spread = float(np.sqrt(directions(sample).var(axis=0).sum()))
    rank = effective_rank(singular_values(sample))
    collapsed = spread < _LEAST_SPREAD or rank < min(_LEAST_RANK, *sample.shape)
    return {"spread": spread, "effective_rank": rank, "collapsed": bool(collapsed)}


def nearest_neighbours(split: FeatureSplit, layer: str) -> dict[str, Any]:
    """Finds the neighbours of a few examples, among those that have a preview."""
    rows = spread_rows(len(split), SAMPLE if split.previews is None else len(split.previews))
    sample = np.asarray(split.layers[layer][rows], np.float64)
    sample = directions(sample - sample.mean(axis=0))
    ids = rows.astype(str) if split.ids is None else split.ids[rows].astype(str)
    found = []
    for query in spread_rows(len(rows), _QUERIES):
        similarities = sample @ sample[query]
        order = np.argsort(-similarities, kind="stable")
        places = [query, *order[order != query][:_NEIGHBOURS]]
        found.append(
            {
                "rows": rows[places].tolist(),
                "ids": ids[places].tolist(),
                "similarities": similarities[places].tolist(),
            }
        )
    return {"layer": layer, "among": len(rows), "queries": found}
