"""The encoders that an audit compares."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from jaxcl.harms.cells import Cells
from jaxcl.harms.representation import Directions

type Encoder = Mapping[str, Directions]  # By layer.
type Seeds = list[np.ndarray]  # A replicated array for each.


@dataclasses.dataclass(frozen=True)
class Skew:
    """Encoders that were trained with the same groups rare, one a seed."""

    name: str
    encoders: Sequence[Encoder]
    shares: np.ndarray | None = None  # Of each cell that they saw, if that is known.
    remedies: Mapping[str, Sequence[Encoder]] = dataclasses.field(default_factory=dict)

    def rare(self, cells: Cells) -> np.ndarray:
        return np.arange(len(cells)) if self.shares is None else np.flatnonzero(self.shares < 1)
