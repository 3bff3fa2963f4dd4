"""Describes one encoder's cells. With no balanced twin, it cannot tell what caused a difference."""

from collections.abc import Mapping

import numpy as np

from jaxcl.harms.allocation import FIT_ROWS, cross_predictions, replicated_confusion
from jaxcl.harms.cells import Cells
from jaxcl.harms.estimates import Estimate, degrees_of_freedom, example_variance, share_bounds
from jaxcl.harms.matrices import Audit, Matrix, draw_map, worst_pairs
from jaxcl.harms.representation import Directions, replicated_distances
from jaxcl.harms.settings import AuditSettings
from jaxcl.harms.twins import Twins

_NEIGHBOURS = 5
_QUERIES_AT_ONCE = 512
_MAPS = 2


def describe(
    encoder: Mapping[str, Directions], cells: Cells, settings: AuditSettings, *, maps: bool = True
) -> Audit:
    """Distances use every example. Neighbours and errors, which size biases, use equal cells."""
    size = int(min(cells.sizes.min(), max(settings.min_cell, FIT_ROWS // len(cells))))
    equal, twins = cells.cut_to(size), Twins(cells)
    tests = 2 * len(encoder) * (twins.pairs.sum() + settings.allocation * len(twins.cells))
    matrices = {}
    for layer, embeddings in encoder.items():
        distances = replicated_distances(embeddings, cells)
        found = {
            "distance": _distance(distances, cells),
            "neighbours": _neighbours(embeddings, equal),
        }
        if twins.pairs.any():
            found["attribute_pull"] = twins.pull(distances, tests)
        if settings.allocation:
            rng = np.random.default_rng(settings.seed)
            predicted = cross_predictions(embeddings, equal, settings.penalty, rng)
            shares = replicated_confusion(predicted, equal)[0]
            own = cells.labels[:, None] == np.arange(len(cells.label_names))
            score = np.where(own, -np.inf, shares)
            found["errors"] = Matrix(
                cells.names, cells.label_names, share_bounds(shares, size), score
            )
            if len(twins.cells):
                found["recall_gap"] = twins.recall_gap(shares[own], size, tests)
        matrices[layer] = found

    disparities = worst_pairs(matrices, ("attribute_pull", "recall_gap"))
    for pair in disparities["pairs"]:
        cell = cells.names.index(pair["row"])
        pair["class"] = cells.label_names[cells.labels[cell]]
        pair["group"] = cells.attribute_names[cells.attributes[cell]]
    mistakes = "errors" if settings.allocation else "neighbours"
    confusions = worst_pairs(matrices, (mistakes,))["pairs"]
    summary = {
        "kind": "description",
        "equal_size": size,
        "reference": twins.reference,
        "tests": int(tests),
        **disparities,
        "confusions": confusions,
        "maps": [],
    }
    worst = [(pair["layer"], pair["row"]) for pair in [*disparities["pairs"], *confusions]]
    marked = list(dict.fromkeys(worst)) or [(next(iter(encoder)), cells.names[0])]
    for layer, name in marked[:_MAPS] if maps else ():
        cell = cells.names.index(name)
        near = matrices[layer]["distance"].bounds[0, cell]
        summary["maps"].append(draw_map(layer, encoder[layer], cells, cell, near))
    return Audit(summary, matrices)


def _distance(distances: np.ndarray, cells: Cells) -> Matrix:
    smaller = np.minimum.outer(cells.sizes, cells.sizes)
    found = Estimate(distances[0], [(example_variance(distances), degrees_of_freedom(smaller))])
    closeness = np.where(np.eye(len(cells)), -np.inf, -distances[0])
    return Matrix(cells.names, cells.names, np.clip(found.bounds(), 0, 2), closeness)


def _neighbours(embeddings: Directions, cells: Cells) -> Matrix:
    """Gives the share of each cell's nearest neighbours that lie in each cell."""
    points, counts = embeddings[cells.rows].astype(np.float32), np.zeros((len(cells), len(cells)))
    for start in range(0, len(points), _QUERIES_AT_ONCE):
        part = slice(start, start + _QUERIES_AT_ONCE)
        distances = -points[part] @ points.T
        np.fill_diagonal(distances[:, start:], np.inf)
        nearest = np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
        np.add.at(counts, (cells.codes[part, None], cells.codes[nearest]), 1)
    shares = counts / counts.sum(axis=1, keepdims=True)
    bounds = np.stack([shares, np.nan * shares, np.nan * shares])
    same_class = np.equal.outer(cells.labels, cells.labels)
    return Matrix(cells.names, cells.names, bounds, np.where(same_class, -np.inf, shares))
