"""What every source becomes."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from jaxcl.data.decoding.pixel_format import PixelFormat
from jaxcl.data.splits import has_own_validation
from jaxcl.storage.digests import digest

# Either samples, (N, H, W, bands), or a function from a position to the bytes of an image file.
type Images = np.ndarray | Callable[[int], bytes]


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Examples in the source's order. Every array but the pixels has one entry an example."""

    images: Images
    positions: np.ndarray  # Where in `images` each example is.
    ids: np.ndarray
    digests: np.ndarray  # Equal for equal pictures.
    sizes: np.ndarray  # (N, 2): height and width, upright.
    columns: Mapping[str, np.ndarray]  # Labels and groups.
    overlays: np.ndarray | None = None  # Pixels to blend onto `images`, at the same positions.
    tokens: np.ndarray | None = None  # Texts, which stand in the place of `images`.
    format: PixelFormat = dataclasses.field(default_factory=PixelFormat)

    def __len__(self) -> int:
        return len(self.ids)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def take(self, rows: np.ndarray) -> Self:
        """Selects examples by index or mask, without copying pixels."""
        return self.replace(
            positions=self.positions[rows],
            ids=self.ids[rows],
            digests=self.digests[rows],
            sizes=self.sizes[rows],
            columns={name: column[rows] for name, column in self.columns.items()},
        )


@dataclasses.dataclass(frozen=True)
class Source:
    """Splits as a reader found them. Columns hold any values; integers may index `names`."""

    splits: Mapping[str, Split]
    names: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Splits whose columns hold indices into `class_names`, or -1 for a missing value."""

    splits: Mapping[str, Split]
    class_names: Mapping[str, list[str]]
    label: str  # The column that methods and probes use.
    evaluation: str | None  # The split that probes are scored on; None without labels.
    evaluation_note: str
    for_validation: np.ndarray  # Marks the rows of `train` on which probes are tuned.

    @property
    def train(self) -> Split:
        return self.splits["train"]

    @property
    def validation(self) -> Split:
        """The examples on which to tune: the source's own, or those marked in `train`."""
        labels = {name: split.columns[self.label] for name, split in self.splits.items()}
        if has_own_validation(labels, self.evaluation):
            return self.splits["validation"]
        return self.train.take(self.for_validation)

    @property
    def num_classes(self) -> int:
        return len(self.class_names[self.label])

    def unseen_classes(self) -> list[str]:
        """Names the classes that are scored but never trained on, often through a misspelling."""
        scored = self.splits[self.evaluation or "train"].columns[self.label]
        codes = np.setdiff1d(scored[scored >= 0], self.train.columns[self.label])
        return [self.class_names[self.label][code] for code in codes]

    @functools.cached_property
    def digest(self) -> str:
        """Names the content: pixels, labels and splits, but no path."""
        parts: list[object] = [sorted(self.class_names.items()), self.for_validation]
        for name, split in sorted(self.splits.items()):
            columns = [split.columns[column] for column in sorted(split.columns)]
            parts += [name, split.digests, *columns]
        return digest(*parts)
