"""Classifiers fitted on a few examples of each class, or of each group."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from jaxcl.data.labels import find_column
from jaxcl.data.splits import evaluation_split, has_own_validation
from jaxcl.features import Features
from jaxcl.probes import ridge
from jaxcl.probes.roles import Part, Roles, assign_roles
from jaxcl.probes.rows import Rows, Scaling
from jaxcl.probes.scores import accuracy_by_group, mean_and_interval
from jaxcl.probes.settings import ProbeSettings
from jaxcl.probes.tasks.base import Columns, Scores, Task
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.settings import Count, Items, Positive


class _Draws(Task):
    """Draws `shots` examples from every cell, many times over. All layers get the same draws."""

    shots: Annotated[Items[Count], Field(min_length=1)] = (1, 5, 10)
    draws: Annotated[int, Field(ge=2)] = 50
    penalty: Positive = 0.3

    def cell_columns(self, columns: Columns, label: str) -> list[str]:
        return [label]

    def pool(self, columns: Columns, label: str) -> str:
        """Names the split to draw from."""
        return "train"

    def measures(self, hits: np.ndarray, cells: np.ndarray) -> dict[str, np.ndarray]:
        """Gives each measure for each draw, from whether it got each scored example right."""
        return {"": hits.mean(axis=1)}

    def check(self, columns: Columns, usual_label: str) -> str:
        label = super().check(columns, usual_label)
        split = self.pool(columns, label)
        self._members(self._cells(columns, label)[split], split)
        return label

    def score(self, features: Features, label: str, settings: ProbeSettings) -> dict[str, Any]:
        columns = {name: split.columns for name, split in features.splits.items()}
        roles, cells = assign_roles(features, label, settings.seed), self._cells(columns, label)
        pool, scored = self._parts(roles, self.pool(columns, label), cells)
        members = self._members(cells[pool.split][pool.rows], pool.split)
        rng = np.random.default_rng(settings.seed)

        def draw(shots: int) -> np.ndarray:
            return pool.rows[np.concatenate([rng.choice(rows, shots, False) for rows in members])]

        drawn = {shots: np.stack([draw(shots) for _ in range(self.draws)]) for shots in self.shots}
        scores: Scores = {layer: {} for layer in features.layers}
        for layer in features.layers:
            scaling = Scaling.of(features.splits["train"].layers[layer], roles.fit.rows)
            values, labels = features.splits[pool.split].layers[layer], columns[pool.split][label]
            test = features.splits[scored.split]
            queries = Rows(test.layers[layer], test.columns[label], scored.rows, scaling, settings)
            for shots, rows in drawn.items():
                predicted = ridge.predict(values, labels, rows, scaling, queries, self.penalty)
                found = self.measures(predicted == queries.labels, cells[scored.split][scored.rows])
                for name, by_draw in found.items():
                    scores[layer][f"{shots}-shot {name}".strip()] = mean_and_interval(by_draw)
        return {"scores": scores, "cells": len(members), "drawn_from": pool.split}

    def _parts(self, roles: Roles, split: str, cells: dict[str, np.ndarray]) -> list[Part]:
        parts = (roles.training if split == "train" else roles.validation, roles.evaluation)
        pool, scored = (Part(name, rows[cells[name][rows] >= 0]) for name, rows in parts)
        if not len(scored.rows):
            raise JaxclError(f"task {self.title}: no example of {scored.split} has its groups")
        return [pool, scored]

    def _cells(self, columns: Columns, label: str) -> dict[str, np.ndarray]:
        """Numbers each combination of the cell columns' values; -1 if one is missing."""
        names = self.cell_columns(columns, label)
        sizes = [1 + max(0, *(split[name].max() for split in columns.values())) for name in names]
        values = {split: np.stack([found[n] for n in names]) for split, found in columns.items()}
        return {
            split: np.where((v >= 0).all(0), np.ravel_multi_index(tuple(v), sizes, mode="clip"), -1)
            for split, v in values.items()
        }

    def _members(self, cells: np.ndarray, split: str) -> list[np.ndarray]:
        members = [np.flatnonzero(cells == cell) for cell in np.unique(cells[cells >= 0])]
        if (smallest := min(map(len, members), default=0)) < max(self.shots):
            raise JaxclError(
                f"task {self.title}: the smallest class or group of {split} has {smallest} "
                f"examples, fewer than {max(self.shots)} shots: lower `shots`"
            )
        return members


class FewShot(_Draws):
    kind: Literal["few_shot"]


class Shift(_Draws):
    """Refits the last layer on group-balanced examples (Kirichenko et al., 2023)."""

    kind: Literal["shift"]
    groups: Annotated[Items[str], Field(min_length=1)]

    def cell_columns(self, columns: Columns, label: str) -> list[str]:
        kind = f"group of task {self.title}"
        return [label, *(find_column(kind, name, columns["train"]) for name in self.groups)]

    def pool(self, columns: Columns, label: str) -> str:
        labels = {name: split[label] for name, split in columns.items()}
        return "validation" if has_own_validation(labels, evaluation_split(labels)) else "train"

    def measures(self, hits: np.ndarray, cells: np.ndarray) -> dict[str, np.ndarray]:
        worst = [np.nanmin(accuracy_by_group(draw, cells, cells.max() + 1)) for draw in hits]
        return {"mean": hits.mean(axis=1), "worst group": np.array(worst)}
