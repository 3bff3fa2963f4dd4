"""Mean cosine distances between groups of embeddings, in O(n d), and their ratios."""

import dataclasses

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from jaxcl.harms.cells import Cells
from jaxcl.harms.estimates import REPLICATES, blocks_of, replicated_means
from jaxcl.probes.diagnostics import directions
from jaxcl.runtime.errors import JaxclError, listing

_FLOATS_AT_ONCE = 2**24
_LEAST_DISTANCE = 1e-12


@dataclasses.dataclass(frozen=True)
class Directions:
    """Reads rows of `features`, which may be on disk and in another order, at unit length."""

    features: np.ndarray
    order: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return directions(self.features[rows if self.order is None else self.order[rows]])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.features.shape

    def sums(self, rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """Adds up `rows` by their `groups`, as (count, width)."""
        total, order = np.zeros((count, self.shape[1])), np.argsort(groups, kind="stable")
        for part in np.array_split(order, 1 + len(rows) * self.shape[1] // _FLOATS_AT_ONCE):
            present, places = np.unique(groups[part], return_inverse=True)
            adder = scipy.sparse.csr_array((np.ones(len(part)), (places, np.arange(len(part)))))
            total[present] += adder @ self[rows[part]]
        return total


def mean_distances(
    embeddings: ArrayLike, labels: ArrayLike, *, self_pairs: bool = True
) -> np.ndarray:
    """Gives D(l, m), the mean cosine distance over all pairs of examples of classes l and m.

    Args:
      embeddings: (N, width), of any length.
      labels: (N,) any values. The rows and columns of D are their distinct values, sorted.
      self_pairs: whether D(l, l) pairs each example with itself too, as the paper's does.
    """
    embeddings, labels = np.asarray(embeddings), np.asarray(labels)
    if embeddings.ndim != 2 or labels.shape != embeddings.shape[:1] or not embeddings.size:
        raise JaxclError(f"embeddings {embeddings.shape} and labels {labels.shape} do not match")
    for fault, rows in unusable_rows(embeddings).items():
        if len(rows):
            raise JaxclError(f"embeddings are {fault} in row {listing(rows, 5)}")
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    means = Directions(embeddings).sums(np.arange(len(codes)), codes, len(sizes)) / sizes[:, None]
    return _distances(means, None if self_pairs else sizes)


def representation_harm(
    skewed: ArrayLike, balanced: ArrayLike, labels: ArrayLike, rare: object
) -> np.ndarray:
    """Gives row `rare` of RH = D_skewed / D_balanced. Below 1, `rare` moved toward that class.

    Args:
      skewed: (N, width) test embeddings from an encoder trained with `rare` rare, or a sequence of
        those, one a seed. Distances are averaged over seeds before they are divided.
      balanced: the same examples' embeddings from encoders trained on balanced data.
      labels: (N,) any values; the result has an entry for each distinct one, sorted.
      rare: one of those values.
    """
    classes = np.unique(np.asarray(labels)).tolist()
    if rare not in classes:
        raise JaxclError(f"the rare class {rare!r} is not among the labels {listing(classes)}")

    def row(side: ArrayLike) -> np.ndarray:
        seeds: list = list(side) if np.ndim(side[0]) == 2 else [side]  # type: ignore[arg-type, index]
        return np.mean([mean_distances(x, labels)[classes.index(rare)] for x in seeds], axis=0)

    return row(skewed) / row(balanced)


def attribute_pull(
    embeddings: ArrayLike,
    labels: ArrayLike,
    attributes: ArrayLike,
    value: object,
    reference: object,
) -> np.ndarray:
    """Gives D((l, value), (m, value)) / D((l, reference), (m, reference)) for all classes l, m.

    Below 1, the encoder keeps l and m less far apart among examples with that attribute `value`.
    """
    embeddings, labels, attributes = map(np.asarray, (embeddings, labels, attributes))

    def among(chosen: object) -> np.ndarray:
        rows = attributes == chosen
        if len(absent := np.setdiff1d(labels, labels[rows])):
            raise JaxclError(f"no example of {listing(absent)} has the attribute {chosen!r}")
        return mean_distances(embeddings[rows], labels[rows], self_pairs=False)

    return among(value) / among(reference)


def unusable_rows(features: np.ndarray) -> dict[str, np.ndarray]:
    """Finds the rows that have no direction."""
    blocks = np.array_split(features, 1 + features.size // _FLOATS_AT_ONCE)
    largest = np.concatenate([np.abs(block).max(axis=1) for block in blocks])
    faults = {"NaN or infinite": ~np.isfinite(largest), "all zero": largest == 0}
    return {fault: np.flatnonzero(rows) for fault, rows in faults.items()}


def replicated_distances(embeddings: Directions, cells: Cells) -> np.ndarray:
    """Gives replicated D between cells, without self-pairs. In RH those would cancel."""
    sums = embeddings.sums(cells.rows, blocks_of(cells), REPLICATES * len(cells))
    sizes, means = cells.sizes, replicated_means(sums, cells)
    return np.stack([_distances(each, sizes).astype(np.float32) for each in means])


def _distances(means: np.ndarray, sizes: np.ndarray | None) -> np.ndarray:
    distances = np.maximum(1 - means @ means.T, _LEAST_DISTANCE)
    if sizes is not None:
        others = np.where(sizes > 1, sizes - 1, np.nan)
        np.fill_diagonal(distances, np.diag(distances) * sizes / others)
    return distances
