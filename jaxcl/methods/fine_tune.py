"""Supervised training on a share of the labels, usually from `model.weights`."""

from typing import Annotated

import numpy as np
from pydantic import Field

from jaxcl.methods.cross_entropy import CrossEntropy
from jaxcl.runtime.settings import TRACED


class FineTune(CrossEntropy):
    label_share: Annotated[float, Field(gt=0, le=1), TRACED] = 1.0

    def select_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
        """Takes the share from each class, and at least one. A smaller share is a subset."""
        shuffled = np.random.default_rng(seed).permutation(rows[labels[rows] >= 0])
        known = labels[shuffled]
        classes = [shuffled[known == label] for label in np.unique(known)]
        kept = [members[: max(1, round(self.label_share * len(members)))] for members in classes]
        return np.sort(np.concatenate(kept))
