"""Divides examples into cells: one for each class and combination of groups."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from jaxcl.data.subsets import ranks_within
from jaxcl.runtime.errors import JaxclError

_MOST_CELLS = 2000  # Each encoder and layer holds 164 bytes for each pair of them.


@dataclasses.dataclass(frozen=True)
class Cells:
    rows: np.ndarray  # The examples that are in a cell large enough to judge.
    codes: np.ndarray  # The cell of each of `rows`.
    ranks: np.ndarray  # Its place in a random order of its cell.
    names: list[str]
    labels: np.ndarray  # Each cell's index into `label_names`.
    label_names: list[str]
    attributes: np.ndarray  # Each cell's index into `attribute_names`.
    attribute_names: list[str]
    too_small: dict[str, int]

    @classmethod
    def of(
        cls,
        columns: Sequence[np.ndarray],
        names: Sequence[Sequence[str]],
        least: int,
        seed: int,
        usable: np.ndarray | bool = True,
    ) -> Self:
        """Takes the label column, then each group column, with their class names."""
        rows = np.flatnonzero((np.stack(columns) >= 0).all(axis=0) & usable)
        shape = [max(len(values), 1) for values in names]
        flat = np.ravel_multi_index([column[rows] for column in columns], shape)
        found, codes, sizes = np.unique(flat, return_inverse=True, return_counts=True)
        values = np.stack(np.unravel_index(found, shape), axis=1)
        texts = [[names[place][code] for place, code in enumerate(cell)] for cell in values]
        large = sizes >= least
        judged = [text for text, is_large in zip(texts, large, strict=True) if is_large]
        if len(judged) > _MOST_CELLS:
            raise JaxclError(
                f"there are {len(judged):,} cells, and an audit takes up to {_MOST_CELLS:,}: "
                "use fewer groups, or raise --min-cell"
            )
        labels, label_names = _numbered([text[0] for text in judged])
        if len(label_names) < 2:
            raise JaxclError(
                f"an audit needs two classes, each with a cell of {least} examples or more; "
                f"of the {len(sizes)} cells here, {large.sum()} are that large"
            )
        attributes, attribute_names = _numbered([" / ".join(text[1:]) for text in judged])
        too_small = {" / ".join(texts[c]): int(sizes[c]) for c in np.flatnonzero(~large)}
        rows, codes = rows[large[codes]], (np.cumsum(large) - 1)[codes[large[codes]]]
        ranks = ranks_within(codes, np.random.default_rng(seed))
        cell_names = [" / ".join(text) for text in judged]
        return cls(
            rows,
            codes,
            ranks,
            cell_names,
            labels,
            label_names,
            attributes,
            attribute_names,
            too_small,
        )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self))

    def cut_to(self, size: int) -> Self:
        """Keeps up to `size` random examples of each cell."""
        kept = self.ranks < size
        changes = {"rows": self.rows[kept], "codes": self.codes[kept], "ranks": self.ranks[kept]}
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

    def describe(self) -> Mapping[str, object]:
        sizes = dict(zip(self.names, self.sizes.tolist(), strict=True))
        return {"cells": sizes, "too_small": self.too_small}


def _numbered(texts: list[str]) -> tuple[np.ndarray, list[str]]:
    codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    return np.array([codes[text] for text in texts], int), list(codes)
