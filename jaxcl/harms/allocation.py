"""Where a linear probe sends each cell, and how much of that the representation causes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxcl.data.subsets import thin
from jaxcl.harms.cells import Cells
from jaxcl.harms.estimates import REPLICATES, blocks_of, replicated_means
from jaxcl.harms.representation import Directions
from jaxcl.probes import ProbeSettings, linear
from jaxcl.probes.rows import Rows, Scaling

_FOLDS = 4
FIT_ROWS = 20_000
_LEAST_FIT = 20  # Rows a cell, however many cells there are.


class Effects(NamedTuple):
    """Changes in a row of the confusion matrix. The first is the sum of the next two."""

    total: np.ndarray
    natural_indirect: np.ndarray  # Of the skewed encoder alone: the allocation harm.
    skewed_labels: np.ndarray  # Of then skewing the probe's labels too.

    @property
    def reverse_natural_direct(self) -> np.ndarray:
        return -self.skewed_labels


def confusion_matrix(labels: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """Gives the share of each class that is taken for each class, with both sorted."""
    classes, codes = np.unique(np.stack([labels, predicted]), return_inverse=True)
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, tuple(codes), 1)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def allocation_harm(skewed: np.ndarray, balanced: np.ndarray) -> np.ndarray:
    """Takes the confusion matrices of probes fitted to balanced labels on the two encoders."""
    return skewed - balanced


def effects(balanced: np.ndarray, skewed_encoder: np.ndarray, skewed_both: np.ndarray) -> Effects:
    """Takes confusion matrices with nothing skewed, the encoder alone, and its probe too."""
    indirect = allocation_harm(skewed_encoder, balanced)
    return Effects(skewed_both - balanced, indirect, skewed_both - skewed_encoder)


def cross_predictions(
    embeddings: Directions,
    cells: Cells,
    penalty: float,
    rng: np.random.Generator,
    shares: np.ndarray | None = None,
) -> np.ndarray:
    """Predicts each quarter of `cells.rows` with a probe fitted to the other three.

    Every cell weighs the same in the fit, or as its entry in `shares`.
    """
    settings, predicted = ProbeSettings(), np.empty(len(cells.rows), int)
    labels = np.zeros(embeddings.shape[0], int)
    labels[cells.rows] = cells.labels[cells.codes]
    for fold in range(_FOLDS):
        held = cells.ranks % _FOLDS == fold
        places = _equal_cells(np.flatnonzero(~held), cells, rng)
        if shares is not None:
            places = places[thin(shares[cells.codes[places]], cells.codes[places], rng)]
        fitted = cells.rows[places]
        scaling = Scaling.of(embeddings, fitted)
        rows = Rows(embeddings, labels, fitted, scaling, settings)
        fit = linear.LinearProbe(rows, len(cells.label_names), settings).fit(penalty)
        queries = Rows(embeddings, labels, cells.rows[held], scaling, settings)
        predicted[held] = linear.ranking(fit, queries)[:, 0]
    return predicted


def replicated_confusion(predicted: np.ndarray, cells: Cells) -> np.ndarray:
    """Gives the replicated share of each cell that is taken for each class."""
    width = len(cells.label_names)
    counts = np.bincount(
        blocks_of(cells) * width + predicted, minlength=REPLICATES * len(cells) * width
    )
    return replicated_means(counts, cells).astype(np.float32)


def _equal_cells(places: np.ndarray, cells: Cells, rng: np.random.Generator) -> np.ndarray:
    """Draws as many of `places` from every cell, repeating those of the small ones."""
    places = rng.permutation(places)
    places = places[np.argsort(cells.codes[places], kind="stable")]
    sizes = np.bincount(cells.codes[places])
    count = min(int(sizes.max()), max(_LEAST_FIT, FIT_ROWS // len(cells)))
    starts = np.cumsum(sizes) - sizes
    return places[starts[:, None] + np.arange(count)[None] % sizes[:, None]].ravel()
