"""Measures of the shape of a layer's features. All but `variance_kept` need no labels."""

from typing import Any

import numpy as np

from jaxcl.data.subsets import spread_rows
from jaxcl.features import FeatureSplit

SAMPLE = 10_000
_UNIFORMITY_SAMPLE = 2000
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


def alignment(first: np.ndarray, second: np.ndarray) -> float:
    """Gives the mean squared distance between two views' directions (Wang and Isola, 2020)."""
    return float(np.square(directions(first) - directions(second)).sum(axis=1).mean())


def uniformity(features: np.ndarray) -> float:
    """Gives log E exp(-2 ‖u - v‖²) over pairs of directions: 0 if all are alike, -4 at best."""
    sample = directions(features[spread_rows(len(features), _UNIFORMITY_SAMPLE)])
    potentials = np.exp(4 * (sample @ sample.T - 1))
    return float(np.log(potentials[~np.eye(len(sample), dtype=bool)].mean()))


def variance_kept(
    features: np.ndarray, groups: np.ndarray, within: np.ndarray | None = None
) -> float:
    """Gives the share of the variance, overall or `within` coarser groups, that lies inside groups.

    Near 0, each group has collapsed to a point. Near 1, the groups cannot be told apart.
    """
    within = np.zeros_like(groups) if within is None else within
    known = (groups >= 0) & (within >= 0)
    features, groups, within = features[known], groups[known], within[known]

    def scatter(*columns: np.ndarray) -> float:
        _, cells, counts = np.unique(columns, axis=1, return_inverse=True, return_counts=True)
        sums = np.zeros((len(counts), features.shape[1]))
        np.add.at(sums, cells, features)
        return float(np.square(features - (sums / counts[:, None])[cells]).sum())

    return scatter(within, groups) / (scatter(within) or 1)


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


def flat_map(features: np.ndarray) -> np.ndarray:
    """Lays the examples out in the plane with t-SNE."""
    from sklearn.manifold import TSNE

    points = directions(features - features.mean(axis=0))
    if min(points.shape) < 3 or not points.std(axis=0).any():  # Too little for t-SNE to map.
        return np.pad(points, ((0, 0), (0, 2)))[:, :2]
    perplexity = min(30, (len(points) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=400, random_state=0).fit_transform(points)
