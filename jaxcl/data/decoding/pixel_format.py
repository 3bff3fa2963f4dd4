"""How a source's samples become pixels. It is decided once, from all the training data."""

from typing import NamedTuple, Self

import numpy as np

from jaxcl.data.settings import DataSettings
from jaxcl.runtime.errors import JaxclError

_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


class Survey(NamedTuple):
    """What the training images hold."""

    bands: int
    sample_type: str
    low: float
    high: float
    is_deep: bool  # Whether 8-bit RGB would lose some of it.


class PixelFormat(NamedTuple):
    """With no range, 8-bit RGB. With one, that range is kept as uint16, in any number of channels.

    The fields are those of `DataSettings`.
    """

    channels: int = 3
    pixel_type: str = "uint8"
    pixel_range: tuple[float, float] | None = None

    @classmethod
    def choose(cls, found: Survey, settings: DataSettings) -> Self:
        channels = settings.channels or (3 if found.bands == 1 else found.bands)
        # A range that was found for one type of sample says nothing about another.
        given = settings.pixel_range if settings.pixel_type in (None, found.sample_type) else None
        is_rgb = channels == 3 and found.bands in (1, 3, 4) and not given
        if is_rgb and (settings.pixel_type == "uint8" or not found.is_deep):
            return cls()
        if found.bands not in (1, channels) and (found.bands, channels) != (3, 1):
            raise JaxclError(
                f"{settings.source} has {found.bands} bands, and data.channels is {channels} "
                "(trained weights set it too)"
            )
        low, high = given or (min(found.low, 0.0), found.high)
        if not (np.isfinite([low, high, found.low, found.high]).all() and low < high):
            raise JaxclError(f"{settings.source} has pixels from {found.low:g} to {found.high:g}")
        return cls(channels, found.sample_type, (low, high))

    @classmethod
    def of(cls, settings: DataSettings) -> Self:
        return cls(settings.channels or 3, settings.pixel_type or "uint8", settings.pixel_range)

    @property
    def is_rgb8(self) -> bool:
        return self.channels == 3 and self.pixel_range is None

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.is_rgb8 else np.uint16)

    def to_unit_range(self, samples: np.ndarray) -> np.ndarray:
        """Turns (height, width, bands) into float32 (height, width, channels) in [0, 1]."""
        low, high = self.pixel_range or (0, 255)
        if samples.dtype == np.uint8 and self.pixel_type != "uint8":  # An ordinary picture.
            low, high = 0, 255
        if not np.isfinite(samples).all():
            raise ValueError("it has pixels that are not finite")
        values = np.clip((samples.astype(np.float32) - low) / (high - low), 0, 1)
        if (bands := samples.shape[2]) == 3 and self.channels == 1:
            return values @ _LUMA
        if bands not in (1, self.channels):
            raise ValueError(f"it has {bands} bands, and data.channels is {self.channels}")
        return np.broadcast_to(values, (*samples.shape[:2], self.channels))


def as_rgb8(pixels: np.ndarray) -> np.ndarray:
    """Makes stored pixels fit to show: the first three channels, or else the first as grey."""
    shown = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., [0, 0, 0]]
    return shown if shown.dtype == np.uint8 else (shown >> 8).astype(np.uint8)
