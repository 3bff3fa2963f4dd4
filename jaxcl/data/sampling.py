"""Skews what pretraining sees, or evens it out. Extraction and probes still get every example."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from jaxcl.data.groups import conditions
from jaxcl.data.labels import find_column
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.settings import INCIDENTAL, Items, Positive, Settings, Share


class SamplingSettings(Settings):
    keep: Items[tuple[str, Share]] = ()  # Groups, each with the share of it to train on.
    long_tail: Annotated[float, Field(ge=1)] = 1
    balance_by: Items[str] = ()
    rarity_from: Annotated[str | None, INCIDENTAL] = None  # Identified by its content.
    power: Positive = 0.5

    @property
    def skews(self) -> bool:
        return bool(self.keep) or self.long_tail > 1

    def shares(
        self,
        columns: Mapping[str, np.ndarray],
        class_names: Mapping[str, Sequence[str]],
        label: str,
    ) -> np.ndarray:
        """Gives, for each row, the share of rows like it that is kept."""
        place = np.maximum(columns[label], 0) / max(len(class_names[label]) - 1, 1)
        shares = self.long_tail**-place  # The exponential profile of Cui et al. (2019).
        for group, share in self.keep:
            wanted = conditions(group, class_names, label).items()
            marked = np.all([columns[name] == code for name, code in wanted], axis=0)
            if not marked.any():
                raise JaxclError(f"no example is in the group {group!r}")
            shares[marked] *= share
        return shares

    def group_sizes(self, columns: Mapping[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
        """Counts, for each of `rows`, those that agree with it in all of `balance_by`."""
        names = [find_column("sampling.balance_by", name, columns) for name in self.balance_by]
        values = np.stack([columns[name][rows] for name in names], axis=1)
        _, cells, sizes = np.unique(values, axis=0, return_inverse=True, return_counts=True)
        return sizes[cells]
