"""Audits encoders trained on skewed data against others trained on balanced data."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxcl.harms.cells import Cells
from jaxcl.harms.estimates import Estimate, difference
from jaxcl.harms.matrices import Audit, Matrix, as_figure, draw_map, worst_pairs
from jaxcl.harms.recalls import Recalls
from jaxcl.harms.representation import replicated_distances
from jaxcl.harms.settings import AuditSettings
from jaxcl.harms.sides import Encoder, Seeds, Skew
from jaxcl.runtime.logs import progress

_RATIOS = ("rh", "relative_rh")
_CAUSES = ("allocation", "skewed_labels")
_MOST_MAPS = 4


class Comparison:
    def __init__(
        self,
        balanced: Sequence[Encoder],
        skews: Sequence[Skew],
        cells: Cells,
        settings: AuditSettings,
    ) -> None:
        self._balanced, self._skews, self._cells, self._settings = balanced, skews, cells, settings
        self._layers = list(balanced[0])
        self._recalls = Recalls(balanced, cells, settings)
        self._seeds = min(len(balanced), *(len(skew.encoders) for skew in skews))
        tests_a_row = len(cells) - 1 + settings.allocation * len(cells.label_names)
        self._tests = len(self._layers) * tests_a_row * sum(len(s.rare(cells)) for s in skews)

    def audit(self, *, maps: bool = True) -> Audit:
        matrices, null = {}, {}
        with progress("Auditing", len(self._layers), unit="layer") as bar:
            for layer in self._layers:
                distances = self._distances(self._balanced, layer)
                matrices[layer] = self._matrices(layer, distances)
                null[layer] = self._null(layer, distances)
                bar.update()
        summary = {
            "kind": "comparison",
            "seeds": {
                "balanced": len(self._balanced),
                "skewed": min(len(s.encoders) for s in self._skews),
            },
            "judged": self._seeds > 1,
            "tests": self._tests,
            **worst_pairs(matrices, ("relative_rh", "allocation")),
            "null": null,
        }
        if self._settings.allocation and all(skew.shares is not None for skew in self._skews):
            summary["recall_lost"] = self._recalls.lost(self._skews)
            summary["remedies"] = self._recalls.remedies(self._skews)
            summary["mediation"] = {layer: self._mediation(matrices[layer]) for layer in matrices}
        return Audit(summary | {"maps": self._maps(summary["pairs"]) if maps else []}, matrices)

    def _distances(self, encoders: Sequence[Encoder], layer: str) -> Seeds:
        return [replicated_distances(encoder[layer], self._cells) for encoder in encoders]

    def _estimates(self, skew: Skew, layer: str, balanced: Seeds) -> dict[str, Estimate]:
        rare, sizes = skew.rare(self._cells), self._cells.sizes
        skewed = self._distances(skew.encoders, layer)
        smaller = np.minimum.outer(sizes[rare], sizes)
        found = {
            name: difference(skewed, balanced, functools.partial(measure, rows=rare), smaller)
            for name, measure in zip(_RATIOS, (_log_distance, _log_relative), strict=True)
        }
        if not self._settings.allocation:
            return found
        neither, encoder = (
            self._recalls.confusion(e, layer) for e in (self._balanced, skew.encoders)
        )
        sides = {"allocation": (encoder, neither)}
        if skew.shares is not None:
            both = self._recalls.confusion(skew.encoders, layer, skew.shares)
            sides |= {"skewed_labels": (both, encoder), "total": (both, neither)}
        rows = sizes[rare, None]
        return found | {
            name: difference(*pair, lambda x: x[:, rare], rows, 0.5 / rows**2)
            for name, pair in sides.items()
        }

    def _matrices(self, layer: str, balanced: Seeds) -> dict[str, Matrix]:
        cells = self._cells
        parts = [self._estimates(skew, layer, balanced) for skew in self._skews]
        rare = np.concatenate([skew.rare(cells) for skew in self._skews])
        rows = [name for _, _, name in self._rows()]
        own_cell = rare[:, None] == np.arange(len(cells))
        own_label = cells.labels[rare, None] == np.arange(len(cells.label_names))
        mirrored = np.concatenate([_mirrored(skew.rare(cells), len(cells)) for skew in self._skews])
        matrices = {}
        for measure in parts[0]:
            bounds = np.concatenate([part[measure].bounds() for part in parts], axis=1)
            excess = np.concatenate([part[measure].excess(self._tests) for part in parts])
            judged = self._seeds > 1 and measure in ("relative_rh", "allocation")
            if measure in _RATIOS:  # Harm is moving closer to another cell.
                bounds = np.exp(np.minimum(bounds, 50))
                score = np.where(own_cell, -np.inf, -excess)
                matrices[measure] = Matrix(rows, cells.names, bounds, score, judged, mirrored)
            else:  # Harm is going to another class more often, or to its own less often.
                bounds, score = np.clip(bounds, -1, 1), np.where(own_label, -excess, excess)
                matrices[measure] = Matrix(rows, cells.label_names, bounds, score, judged)
        return matrices

    def _rows(self) -> list[tuple[Skew, int, str]]:
        rows = [(skew, cell) for skew in self._skews for cell in skew.rare(self._cells)]
        repeats = len({cell for _, cell in rows}) < len(rows)
        name = "{} ({} rare)" if repeats else "{}"
        return [
            (skew, cell, name.format(self._cells.names[cell], skew.name)) for skew, cell in rows
        ]

    def _null(self, layer: str, distances: Seeds) -> dict[str, list[float]]:
        """Gives each measure's range between two balanced encoders."""
        if len(distances) < 2:
            return {}
        rare = np.unique([cell for _, cell, _ in self._rows()])
        values = {
            "rh": [_log_distance(x[:1], rare) for x in distances],
            "relative_rh": [_log_relative(x[:1], rare) for x in distances],
        }
        if self._settings.allocation:
            values["allocation"] = [
                x[:1, rare] for x in self._recalls.confusion(self._balanced, layer)
            ]
        widest = {name: float(np.ptp(seeds, axis=0).max()) for name, seeds in values.items()}
        return {
            name: (np.exp if name in _RATIOS else np.array)([-gap, gap]).tolist()
            for name, gap in widest.items()
        }

    def _mediation(self, matrices: Mapping[str, Matrix]) -> list[dict[str, Any]]:
        """Splits each rare cell's largest total effect on another class, the largest first."""
        totals = matrices["total"].bounds[0].copy()
        totals[np.arange(len(totals)), [self._cells.labels[c] for _, c, _ in self._rows()]] = -1
        rows = np.argsort(-totals.max(axis=1), kind="stable")
        return [
            matrices["total"].entry(row, column)
            | {name: as_figure(matrices[name].bounds[:, row, column]) for name in _CAUSES}
            for row, column in zip(rows, totals.argmax(axis=1)[rows], strict=True)
        ]

    def _maps(self, pairs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        rows = {name: (skew, cell) for skew, cell, name in self._rows()}
        layer = pairs[0]["layer"] if pairs else self._layers[0]
        maps = []
        for name in list(dict.fromkeys([*(p["row"] for p in pairs), *rows]))[: _MOST_MAPS // 2]:
            skew, cell = rows[name]
            sides = {"balanced": self._balanced[0][layer], "skewed": skew.encoders[0][layer]}
            near = replicated_distances(sides["skewed"], self._cells.cut_to(100))[0, cell]
            for side, embeddings in sides.items():
                maps.append(draw_map(f"{side}, {layer}", embeddings, self._cells, cell, near))
        return maps


def _mirrored(rows: np.ndarray, count: int) -> np.ndarray:
    """The distance from l to m is that from m to l, so a pair is listed once."""
    columns = np.arange(count)
    return np.isin(columns, rows)[None] & (columns[None] < rows[:, None])


def _log_distance(distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.log(distances[:, rows])


def _log_relative(distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Measures distances in units of their mean, so that shrinking as a whole changes nothing."""
    return np.log(distances[:, rows] / distances.mean(axis=(1, 2), keepdims=True))
