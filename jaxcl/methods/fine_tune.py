"""Supervised training on a share of the labels, usually from `model.weights`."""

from typing import Annotated

import numpy as np
from pydantic import Field

from jaxcl.data.subsets import thin
from jaxcl.methods.cross_entropy import CrossEntropy
from jaxcl.runtime.settings import TRACED


class FineTune(CrossEntropy):
    label_share: Annotated[float, Field(gt=0, le=1), TRACED] = 1.0

    def select_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
        """Takes the share from each class, and at least one. A smaller share is a subset."""
        rows = rows[labels[rows] >= 0]
        shares = np.full(len(rows), self.label_share)
        return rows[thin(shares, labels[rows], np.random.default_rng(seed))]
