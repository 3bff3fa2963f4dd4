"""Brings training examples to the devices: all at once if they fit, else batch by batch."""

from collections.abc import Generator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from jaxcl.data import inputs
from jaxcl.data.dataset import Split
from jaxcl.data.order import Order
from jaxcl.data.settings import DataSettings
from jaxcl.data.workers import prefetch
from jaxcl.runtime import devices

RESIDENT_SHARE = 0.25  # Of a device's memory.

# What `Inputs.examples` gives, and an int32 `label`.
type Examples = Mapping[str, Any]
# Beside them go a method's `frozen` models, on every device: never donated, and never saved.


class Resident(NamedTuple):
    """The whole training set, on every device."""

    examples: Examples
    frozen: Mapping[str, Any] | None = None


class Streamed(NamedTuple):
    """Only the examples of the steps at hand, each on the device that needs it."""

    examples: Examples
    frozen: Mapping[str, Any] | None = None


class Feed:
    def __init__(self, split: Split, label: str, settings: DataSettings, mesh: Mesh) -> None:
        self._inputs = inputs.for_training(split, settings)
        self._labels = split.columns[label]
        self._mesh = mesh
        fits = self._inputs.nbytes <= RESIDENT_SHARE * devices.memory_bytes(mesh)
        self.is_resident = settings.placement == "device" or (settings.placement == "auto" and fits)

    def examples(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self._inputs.examples(rows) | {"label": self._labels[rows]}

    def dispatches(
        self, order: Order, steps: range
    ) -> Generator[tuple[Resident | Streamed, jax.Array], None, None]:
        """Yields the data and the row indices for each run of `steps.step` steps."""

        def stream(step: int) -> tuple[Streamed, jax.Array]:
            rows = devices.local_shard(order.batches(step, steps.step), axis=1)
            return devices.join_hosts((Streamed(self.examples(rows)), rows), self._mesh, axis=1)

        if not self.is_resident:
            yield from prefetch(stream, steps)
            return
        data = devices.replicate(Resident(self.examples(np.arange(len(self._labels)))), self._mesh)
        for step in steps:
            yield data, devices.shard(order.batches(step, steps.step), self._mesh, axis=1)
