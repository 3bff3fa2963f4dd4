"""Error bars over examples and over seeds.

A *replicated* array is (1 + REPLICATES, ...): a value, then the value as one block of each cell's
examples would move it. For any smooth function of cell means, the squared moves add up to its
sampling variance, as in the grouped jackknife. That takes one pass over the data.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import scipy.special

from jaxcl.harms.cells import Cells

REPLICATES = 40
FALSE_ALARMS = 0.05  # The chance of any finding at all in an audit with nothing to find.
_TAIL = 0.025


def blocks_of(cells: Cells) -> np.ndarray:
    """Gives each row's place in (REPLICATES, cells), flattened."""
    return cells.ranks % REPLICATES * len(cells) + cells.codes


def replicated_means(sums: np.ndarray, cells: Cells) -> np.ndarray:
    """Turns sums by `blocks_of`, (REPLICATES × cells, width), into replicated cell means."""
    sums, sizes = sums.reshape(REPLICATES, len(cells), -1), cells.sizes[:, None]
    counts = np.bincount(blocks_of(cells), minlength=REPLICATES * len(cells))
    shares = counts.reshape(REPLICATES, len(cells), 1) / sizes
    mean = sums.sum(axis=0) / sizes
    moves = (sums / sizes - shares * mean) / np.sqrt(1 - np.sum(shares**2, axis=0))
    return np.concatenate([mean[None], mean + moves])


def degrees_of_freedom(sizes: np.ndarray) -> np.ndarray:
    return np.minimum(sizes, REPLICATES) - 1


def example_variance(replicated: np.ndarray) -> np.ndarray:
    moves = replicated[1:] - replicated[0]
    return np.einsum("b...,b...->...", moves, moves)


@dataclasses.dataclass(frozen=True)
class Estimate:
    value: np.ndarray
    parts: Sequence[tuple[np.ndarray, np.ndarray]]  # Variances, each with its degrees of freedom.

    def margin(self, tail: float = _TAIL) -> np.ndarray:
        """Gives the error that is passed, in one direction, with chance `tail` (Banerjee, 1961).

        Each part has its own t quantile, so many examples cannot make up for few seeds.
        """
        squares = sum(_quantile(df, tail) ** 2 * variance for variance, df in self.parts)
        return np.sqrt(np.asarray(squares))

    def bounds(self) -> np.ndarray:
        """Stacks the value and the ends of its 95% interval."""
        margin = self.margin()
        return np.stack([self.value, self.value - margin, self.value + margin])

    def excess(self, tests: int) -> np.ndarray:
        """Is above 1 where the value stands out above 0, as one of `tests` (Bonferroni)."""
        return self.value / np.maximum(self.margin(FALSE_ALARMS / tests), 1e-6)


def _quantile(df: np.ndarray, tail: float) -> np.ndarray:
    distinct, places = np.unique(np.floor(4 * np.asarray(df)) / 4, return_inverse=True)
    return -scipy.special.stdtrit(distinct, tail)[places].reshape(np.shape(df))


def difference(
    first: Sequence[np.ndarray],
    second: Sequence[np.ndarray],
    measure: Callable[[np.ndarray], np.ndarray],
    sizes: np.ndarray,
    least_variance: np.ndarray | float = 0,
) -> Estimate:
    """Estimates measure(mean of `first`) - measure(mean of `second`).

    Args:
      first: a replicated array for each seed.
      second: the same for other encoders, on the same examples.
      measure: keeps the leading axis.
      sizes: for each value, the number of examples in the smallest cell behind it.
      least_variance: for counts, which seem not to vary when they are all 0.
    """
    pooled = measure(np.mean(first, axis=0)) - measure(np.mean(second, axis=0))
    by_examples, by_seeds, spread = example_variance(pooled), 0 * pooled[0], 0 * pooled[0]
    for side in (first, second):
        if (count := len(side)) > 1:
            each = np.stack([measure(encoder) for encoder in side], axis=1)
            each -= each.mean(axis=1, keepdims=True)
            variance = np.sum(each[0] ** 2, axis=0) / (count * (count - 1))
            by_seeds, spread = by_seeds + variance, spread + variance**2 / (count - 1)
            # What one seed does to one example is in both variances, and must count once.
            by_examples -= example_variance(each).sum(axis=0) / (count * (count - 1))
    welch = np.maximum(by_seeds**2 / np.maximum(spread, 1e-36), 1)
    by_examples = np.maximum(by_examples, least_variance)
    return Estimate(pooled[0], [(by_seeds, welch), (by_examples, degrees_of_freedom(sizes))])


def share_bounds(shares: np.ndarray, count: int) -> np.ndarray:
    """Stacks shares of `count` examples and the ends of their 95% intervals (Wilson, 1927)."""
    pull = scipy.special.ndtri(_TAIL) ** 2 / count
    centre = (shares + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * shares * (1 - shares) + pull**2 / 4) / (1 + pull)
    return np.stack([shares, centre - margin, centre + margin])
