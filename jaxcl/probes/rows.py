"""Labelled features in blocks of one shape, kept on the device if they fit and streamed if not."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxcl.probes.settings import ProbeSettings
from jaxcl.runtime import devices

BLOCK_ROWS = 2048
_DEVICE_SHARE = 0.3


class Readable(Protocol):
    """A matrix of which rows can be read, such as an array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


class Block(NamedTuple):
    features: jax.Array  # (BLOCK_ROWS, width)
    labels: jax.Array  # (BLOCK_ROWS,), with -1 for padding.


@dataclasses.dataclass(frozen=True)
class Scaling:
    """Centres features, and scales them by one number to a mean squared length of 1.

    Scaling each coordinate would erase the weighting by which the layers differ.
    """

    mean: np.ndarray
    scale: float

    @classmethod
    def of(cls, features: Readable, rows: np.ndarray) -> Self:
        origin = features[rows[:1]][0].astype(np.float64)  # Near the mean, so that nothing cancels.
        total, squares = np.zeros_like(origin), 0.0
        for start in range(0, len(rows), 256):
            shifted = features[rows[start : start + 256]] - origin
            total += shifted.sum(axis=0)
            squares += np.einsum("ij,ij", shifted, shifted)
        shift = total / len(rows)
        spread = np.sqrt(max(squares / len(rows) - shift @ shift, 0))
        return cls((origin + shift).astype(np.float32), float(spread) or 1.0)


class Rows:
    """The `rows` of `features`, all of which must have a label."""

    def __init__(
        self,
        features: Readable,
        labels: np.ndarray,
        rows: np.ndarray,
        scaling: Scaling,
        settings: ProbeSettings,
    ) -> None:
        self._features, self._rows, self._scaling = features, rows, scaling
        self.labels = labels[rows].astype(np.int32)
        self.width = features.shape[1]
        budget = _DEVICE_SHARE * devices.memory_bytes(devices.make_mesh())
        if settings.device_gib:
            budget = settings.device_gib * devices.GIB
        fits = 4 * len(rows) * self.width <= budget
        self._resident = list(self._load()) if fits else None

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Block]:
        return self._load() if self._resident is None else iter(self._resident)

    def fold[Carry](self, function: Callable[[Carry, Block], Carry], carry: Carry) -> Carry:
        for block in self:
            if self._resident is None:  # Or loading would run ahead and fill the device.
                jax.block_until_ready(carry)
            carry = function(carry, block)
        return carry

    def sample(self, count: int) -> jax.Array:
        """Gives `count` evenly spaced rows; with fewer than that, some come twice."""
        return self._scaled(self._rows[np.arange(count) * len(self) // count])

    def _load(self) -> Iterator[Block]:
        for start in range(0, len(self), BLOCK_ROWS):
            part = slice(start, start + BLOCK_ROWS)
            padding = (0, BLOCK_ROWS - len(self._rows[part]))
            labels = np.pad(self.labels[part], padding, constant_values=-1)
            features = self._scaled(np.pad(self._rows[part], padding, "edge"))
            yield Block(features, jax.device_put(labels))

    def _scaled(self, rows: np.ndarray) -> jax.Array:
        features = self._features[rows].astype(np.float32, copy=False)
        return _standardise(features, self._scaling.mean, self._scaling.scale)


@jax.jit
def _standardise(features: jax.Array, mean: jax.Array, scale: jax.Array) -> jax.Array:
    return jnp.asarray(features - mean[None]) / scale
