"""What an audit finds, as named matrices, and its way into JSON."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxcl.harms.cells import Cells
from jaxcl.harms.representation import Directions
from jaxcl.probes.diagnostics import flat_map

_BOUNDS = ("value", "low", "high")
_SHOWN = 24  # Rows or columns in JSON and in figures; the arrays hold all.
_LEAST_PAIRS, _MOST_PAIRS = 10, 1000
_MAP_CELLS, _MAP_POINTS = 8, 600


@dataclasses.dataclass(frozen=True)
class Matrix:
    rows: Sequence[str]
    columns: Sequence[str]
    bounds: np.ndarray  # (3, rows, columns): the value and its 95% interval. NaN if there is none.
    score: np.ndarray | None = None  # Larger is worse, and -inf is not tested.
    judged: bool = False  # Whether a score above 1 is a finding.
    mirrored: np.ndarray | bool = False  # Marks the entries that only repeat another.

    def entry(self, row: int, column: int) -> dict[str, Any]:
        names = {"row": self.rows[row], "column": self.columns[column]}
        return names | as_figure(self.bounds[:, row, column])

    def stands_out(self) -> np.ndarray:
        if self.score is None or not self.judged:
            return np.zeros(self.bounds.shape[1:], bool)
        return self.score > 1

    def shown(self) -> dict[str, Any]:
        """Gives the whole matrix if it is small, and else its worst rows and columns."""
        score = np.zeros(self.bounds.shape[1:]) if self.score is None else self.score
        rows = np.sort(np.argsort(-score.max(axis=1), kind="stable")[:_SHOWN])
        columns = np.sort(np.argsort(-score[rows].max(axis=0), kind="stable")[:_SHOWN])
        part = np.ix_(rows, columns)
        return {
            "rows": [self.rows[row] for row in rows],
            "columns": [self.columns[column] for column in columns],
            "whole_shape": list(score.shape),
            **{name: _plain(x[part]) for name, x in zip(_BOUNDS, self.bounds, strict=True)},
            "stands_out": self.stands_out()[part].tolist(),
        }

    def arrays(self) -> dict[str, np.ndarray]:
        bounds = dict(zip(_BOUNDS, self.bounds.astype(np.float32), strict=True))
        names = {"rows": np.array(self.rows), "columns": np.array(self.columns)}
        return bounds | names | {"stands_out": self.stands_out()}


type Matrices = Mapping[str, Mapping[str, Matrix]]  # By layer, then by measure.


@dataclasses.dataclass(frozen=True)
class Audit:
    summary: dict[str, Any]
    matrices: Matrices

    def as_json(self) -> dict[str, Any]:
        layers = {
            layer: {measure: matrix.shown() for measure, matrix in found.items()}
            for layer, found in self.matrices.items()
        }
        return self.summary | {"layers": layers}

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {
            f"{layer}/{measure}/{name}": array
            for layer, found in self.matrices.items()
            for measure, matrix in found.items()
            for name, array in matrix.arrays().items()
        }


def worst_pairs(matrices: Matrices, measures: Sequence[str]) -> dict[str, Any]:
    """Counts the findings, and lists them worst first, filled up with the nearest misses."""
    pairs, findings = [], 0
    for layer, found in matrices.items():
        for measure in (name for name in measures if name in found):
            matrix = found[measure]
            score = np.where(matrix.mirrored, -np.inf, np.asarray(matrix.score))
            stands_out = np.where(matrix.mirrored, False, matrix.stands_out())
            findings += int(stands_out.sum())
            count = min(max(stands_out.sum(), _LEAST_PAIRS), _MOST_PAIRS, (score > 0).sum())
            for flat in np.argsort(-score, axis=None, kind="stable")[:count]:
                row, column = divmod(int(flat), score.shape[1])
                about = {"layer": layer, "measure": measure, **matrix.entry(row, column)}
                verdict = {"stands_out": bool(stands_out[row, column])}
                pairs.append((score[row, column], about | verdict))
    pairs.sort(key=lambda pair: -pair[0])
    kept = pairs[: min(max(findings, _LEAST_PAIRS), _MOST_PAIRS)]
    return {"findings": findings, "pairs": [pair for _, pair in kept]}


def draw_map(
    title: str, embeddings: Directions, cells: Cells, marked: int, distances: np.ndarray
) -> dict[str, Any]:
    """Lays out equally many examples of the `marked` cell and of those nearest by `distances`."""
    near = np.argsort(distances, kind="stable")
    chosen = np.sort([marked, *near[near != marked][: _MAP_CELLS - 1]])
    size = min(_MAP_POINTS // len(chosen), cells.sizes[chosen].min())
    places = np.flatnonzero(np.isin(cells.codes, chosen) & (cells.ranks < max(size, 30)))
    points = flat_map(embeddings[cells.rows[places]]).astype(float).round(3)
    groups = {cells.names[cell]: points[cells.codes[places] == cell].tolist() for cell in chosen}
    return {"title": title, "marked": cells.names[marked], "points": groups}


def as_figure(bounds: np.ndarray) -> dict[str, Any]:
    value, low, high = _plain(bounds)
    return {"value": value, "interval": [low, high]}


def _plain(array: np.ndarray) -> Any:
    values = np.array(np.round(array.astype(float), 6), object)
    values[~np.isfinite(array)] = None
    return values.tolist()
