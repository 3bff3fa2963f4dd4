"""What probes make of each encoder: the recall that rare cells lose, and remedies win back."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxcl.harms.allocation import cross_predictions, replicated_confusion
from jaxcl.harms.cells import Cells
from jaxcl.harms.estimates import difference
from jaxcl.harms.matrices import as_figure
from jaxcl.harms.settings import AuditSettings
from jaxcl.harms.sides import Encoder, Seeds, Skew


class Recalls:
    def __init__(self, balanced: Sequence[Encoder], cells: Cells, settings: AuditSettings) -> None:
        self._balanced, self._cells, self._settings = balanced, cells, settings
        self._layers = list(balanced[0])
        self._confusions: dict[tuple[int, str, bool], np.ndarray] = {}

    def confusion(
        self, encoders: Sequence[Encoder], layer: str, shares: np.ndarray | None = None
    ) -> Seeds:
        keys = [(id(encoder), layer, shares is None) for encoder in encoders]
        for seed, (key, encoder) in enumerate(zip(keys, encoders, strict=True)):
            if key not in self._confusions:
                # Each encoder draws its own probe data, so that the spread over seeds covers it.
                rng = np.random.default_rng([self._settings.seed, seed, encoders is self._balanced])
                predicted = cross_predictions(
                    encoder[layer], self._cells, self._settings.penalty, rng, shares
                )
                self._confusions[key] = replicated_confusion(predicted, self._cells)
        return [self._confusions[key] for key in keys]

    def _gain(
        self, skew: Skew, first: Seeds, second: Seeds, *, everyone: bool = False
    ) -> dict[str, Any]:
        """Compares the mean recall of the rare cells, or of all."""
        rows = np.arange(len(self._cells)) if everyone else skew.rare(self._cells)
        own, size = self._cells.labels[rows], self._cells.sizes[rows].min()
        found = difference(first, second, lambda x: x[:, rows, own].mean(axis=1), size)
        return as_figure(np.clip(found.bounds(), -1, 1))

    def lost(self, skews: Sequence[Skew]) -> list[dict[str, Any]]:
        """Gives the recall that the rare cells lose in each layer, and in `pre` less in `post`."""

        def recalls(encoders: Sequence[Encoder]) -> dict[str, Seeds]:
            found = {layer: self.confusion(encoders, layer) for layer in self._layers}
            if {"pre", "post"} <= found.keys():
                found["pre less post"] = list(map(np.subtract, found["pre"], found["post"]))
            return found

        balanced = recalls(self._balanced)
        return [
            {"rare": skew.name, "layer": layer, **self._gain(skew, balanced[layer], skewed)}
            for skew in skews
            for layer, skewed in recalls(skew.encoders).items()
        ]

    def remedies(self, skews: Sequence[Skew]) -> list[dict[str, Any]]:
        return [
            self._remedy(skew, layer, name)
            for skew, layer in itertools.product(skews, self._layers)
            for name in skew.remedies
        ]

    def _remedy(self, skew: Skew, layer: str, name: str) -> dict[str, Any]:
        sides = (self._balanced, skew.encoders, skew.remedies[name])
        balanced, plain, remedied = (self.confusion(side, layer) for side in sides)
        harm, regained = self._gain(skew, balanced, plain), self._gain(skew, remedied, plain)
        is_clear = min(map(len, sides)) > 1 and harm["interval"][0] > 0
        return {
            "rare": skew.name,
            "layer": layer,
            "remedy": name,
            "seeds": len(remedied),
            "recall_lost": self._gain(skew, balanced, remedied),
            "recall_regained": regained,
            "share_of_harm_removed": regained["value"] / harm["value"] if is_clear else None,
            "accuracy_change": self._gain(skew, remedied, plain, everyone=True),
        }
