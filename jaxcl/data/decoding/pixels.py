"""A split's images as batches of one shape."""

import math
from typing import Self

import numpy as np

from jaxcl.data.dataset import Split
from jaxcl.data.decoding import decode
from jaxcl.data.decoding.cache import ImageCache
from jaxcl.data.settings import DataSettings
from jaxcl.data.workers import worker_pool
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage.digests import digest

_ROWS_A_TASK = 8


class Pixels:
    def __init__(
        self, split: Split, shape: tuple[int, int], framing: decode.Framing, settings: DataSettings
    ) -> None:
        self.split, self.shape, self._framing = split, shape, framing
        self._pool = worker_pool(settings)
        self._cache, self._stored = None, (*shape, split.format.channels)
        self._image_bytes = math.prod(self._stored) * split.format.dtype.itemsize
        if callable(split.images):
            key = digest(split.digests, shape, framing, split.format)
            self._cache = ImageCache.open(key, len(split), self._image_bytes, settings)

    @classmethod
    def for_training(cls, split: Split, settings: DataSettings) -> Self:
        """Keeps the whole picture, squashed if need be, so that crops can cover all of it."""
        height, width = np.minimum(split.sizes.max(0), settings.largest_stored_side).tolist()
        return cls(split, (height, width), "whole", settings)

    @classmethod
    def for_evaluation(cls, split: Split, settings: DataSettings) -> Self:
        """Resizes the short side and crops the centre."""
        return cls(split, (settings.side, settings.side), "centre", settings)

    @property
    def nbytes(self) -> int:
        return len(self.split) * self._image_bytes

    def examples(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Gives what views are made from: `image`, its true `aspect`, and any `overlay`."""
        heights, widths = np.moveaxis(self.split.sizes[rows], -1, 0)
        examples = {"image": self[rows], "aspect": (widths / heights).astype(np.float32)}
        if self.split.overlays is not None:
            examples["overlay"] = self.split.overlays[self.split.positions[rows]]
        return examples

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        images, pixels = self.split.images, self.split.format
        if isinstance(images, np.ndarray) and pixels.is_rgb8 and images.shape[1:3] == self.shape:
            return images[self.split.positions[rows]]
        flat = rows.reshape(-1).tolist()
        batch = np.empty((len(flat), *self._stored), pixels.dtype)

        def fill(start: int) -> None:
            for place in range(start, min(start + _ROWS_A_TASK, len(flat))):
                self._read_into(flat[place], batch[place])

        list(self._pool.map(fill, range(0, len(flat), _ROWS_A_TASK)))
        return batch.reshape(*rows.shape, *self._stored)

    def _read_into(self, row: int, image: np.ndarray) -> None:
        if self._cache and self._cache.read_into(row, image):
            return
        images, position = self.split.images, self.split.positions[row]
        try:
            picture = images(position) if callable(images) else images[position]
            image[...] = decode.frame(picture, self.shape, self._framing, self.split.format)
        except (OSError, ValueError) as error:
            raise JaxclError(f"cannot read {self.split.ids[row]} any more: {error}") from error
        if self._cache:
            self._cache.write(row, image)
