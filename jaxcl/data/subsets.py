"""Picks some rows out of many."""

import numpy as np


def ranks_within(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Numbers the rows of each group from 0, in a random order."""
    shuffled = rng.permutation(len(groups))
    order = shuffled[np.argsort(groups[shuffled], kind="stable")]
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def thin(shares: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Marks each row's share of the rows with the same share and label, and at least one."""
    levels = np.unique(shares, return_inverse=True)[1]
    _, strata, sizes = np.unique(
        levels * (labels.max() + 2) + labels, return_inverse=True, return_counts=True
    )
    return ranks_within(strata, rng) < np.maximum(1, np.round(shares * sizes[strata]))


def spread_rows(count: int, most: int) -> np.ndarray:
    """Picks one row from each of up to `most` equal stretches of `count` rows.

    Its place in the stretch varies, or classes that take turns could be missed altogether.
    """
    most = min(count, most)
    edges = np.arange(most + 1) * count // max(most, 1)
    return edges[:-1] + np.diff(edges) * (np.arange(most) * 618_034 % 10**6) // 10**6
