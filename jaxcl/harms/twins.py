"""Compares each cell with the one of its class in the most common group."""

import numpy as np

from jaxcl.harms.cells import Cells
from jaxcl.harms.estimates import Estimate, degrees_of_freedom, example_variance
from jaxcl.harms.matrices import Matrix


class Twins:
    def __init__(self, cells: Cells) -> None:
        reference = int(np.bincount(cells.attributes, cells.sizes).argmax())
        self.reference, self._all = cells.attribute_names[reference], cells
        grid = np.full((len(cells.attribute_names), len(cells.label_names)), -1)
        grid[cells.attributes, cells.labels] = np.arange(len(cells))
        self._usual = grid[reference]  # By class.
        self.cells = np.flatnonzero(
            (cells.attributes != reference) & (self._usual[cells.labels] >= 0)
        )
        self._twins = self._usual[cells.labels[self.cells]]
        self._alike = grid[cells.attributes[self.cells]]  # (cells, classes), of the same attribute.
        self._exist = (self._alike >= 0) & (self._usual >= 0)[None]
        # The pull of l and m is that of m and l, so it is tested once.
        self.pairs = self._exist & (self._alike > self.cells[:, None])
        self._names = [cells.names[cell] for cell in self.cells]

    def pull(self, distances: np.ndarray, tests: int) -> Matrix:
        rows, twins, sizes = self.cells[:, None], self._twins[:, None], self._all.sizes
        logs = np.log(distances[:, rows, self._alike] / distances[:, twins, self._usual[None]])
        by_row = np.minimum(sizes[rows], sizes[twins])
        by_column = np.minimum(sizes[self._alike], sizes[self._usual])
        smallest = np.minimum(by_row, by_column)
        found = Estimate(logs[0], [(example_variance(logs), degrees_of_freedom(smallest))])
        bounds = np.where(self._exist, np.exp(np.minimum(found.bounds(), 50)), np.nan)
        score = np.where(self.pairs, np.abs(found.excess(tests)), -np.inf)
        return Matrix(self._names, self._all.label_names, bounds, score, judged=True)

    def recall_gap(self, recalls: np.ndarray, size: int, tests: int) -> Matrix:
        smoothed = (size * recalls + 1) / (size + 2)  # As Agresti and Caffo (2000) do.
        variances = smoothed * (1 - smoothed) / (size + 2)
        rows, twins = self.cells[:, None], self._twins[:, None]
        parts = [(variances[rows] + variances[twins], np.array(2 * size))]
        found = Estimate(recalls[rows] - recalls[twins], parts)
        bounds, score = np.clip(found.bounds(), -1, 1), np.abs(found.excess(tests))
        return Matrix(self._names, [self.reference], bounds, score, judged=True)
