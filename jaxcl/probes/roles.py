"""Divides stored features into the rows that fit a probe, tune it, and score it."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxcl.data import DataSettings
from jaxcl.data.splits import evaluation_split, has_own_validation, hold_out
from jaxcl.features import Features
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage.digests import row_digests


class Part(NamedTuple):
    split: str
    rows: np.ndarray


@dataclasses.dataclass(frozen=True)
class Roles:
    fit: Part
    validation: Part
    evaluation: Part
    evaluation_note: str

    @property
    def training(self) -> Part:
        """The rows of the final fit: those of `train` that are not scored."""
        if self.validation.split != "train":
            return self.fit
        return Part("train", np.union1d(self.fit.rows, self.validation.rows))


def assign_roles(features: Features, label: str, seed: int) -> Roles:
    """Follows the rule that data sets follow. Rows without a label have no role."""
    labels = {name: split.columns[label] for name, split in features.splits.items()}
    train, usual = features.splits["train"], DataSettings()
    remaining = labels["train"] >= 0

    def whole(split: str) -> Part:
        return Part(split, np.flatnonzero(labels[split] >= 0))

    def carve(share: float, marked: np.ndarray | None = None) -> Part:
        if marked is None or not (marked & remaining).any() or marked[remaining].all():
            digests = row_digests(train.layers[features.layers[0]])
            open_labels = np.where(remaining, labels["train"], -1)
            marked = hold_out(open_labels, digests, share, seed)
            if not marked.any():  # Collapsed features are all alike without being duplicates.
                marked = hold_out(open_labels, np.arange(len(train)), share, seed)
        rows = np.flatnonzero(marked & remaining)
        if not len(rows):
            raise JaxclError(f"too few examples in each class of {label!r} to probe")
        remaining[rows] = False
        return Part("train", rows)

    scored = evaluation_split(labels)
    if scored is None:
        evaluation = carve(usual.holdout_share)
        note = f"a {usual.holdout_share:.0%} hold-out (probe.seed={seed})"
    else:
        evaluation, stored = whole(scored), features.meta.get("evaluation", {})
        note = stored["note"] if stored.get("split") == scored else f"the source's {scored} split"
    if has_own_validation(labels, scored):
        validation = whole("validation")
    else:
        validation = carve(usual.validation_share, train.for_validation)
    return Roles(Part("train", np.flatnonzero(remaining)), validation, evaluation, note)
