"""The mesh of devices, and placing arrays on it."""

import os
from typing import Annotated, Any, Literal

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.settings import INCIDENTAL, Count, Settings

AXIS = "batch"
GIB = 2**30


class DeviceSettings(Settings):
    require: Annotated[Literal["any", "gpu", "tpu"], INCIDENTAL] = "any"
    count: Annotated[Count | None, INCIDENTAL] = None


def make_mesh(settings: DeviceSettings | None = None) -> Mesh:
    settings = settings or DeviceSettings()
    # Each host's devices take one stretch of the batch.
    devices = sorted(jax.devices(), key=lambda device: device.process_index)
    if settings.count and jax.process_count() > 1:
        raise JaxclError("several hosts use all their devices: set devices.count=None")
    if settings.require not in ("any", devices[0].platform):
        raise JaxclError(
            f"devices.require is {settings.require!r}, but JAX found only {devices[0].platform}: "
            f"install JAX for your {settings.require.upper()} and check that nothing else holds it"
        )
    if (settings.count or 0) > len(devices):
        raise JaxclError(f"devices.count is {settings.count}: set it to {len(devices)} or fewer")
    return Mesh(np.array(devices[: settings.count]), (AXIS,))


def first_device(mesh: Mesh) -> jax.Device:
    return mesh.local_devices[0]


def describe(mesh: Mesh) -> str:
    spread = f", on {jax.process_count()} hosts" if mesh.is_multi_process else ""
    return f"{mesh.size} × {first_device(mesh).device_kind}{spread}"


def memory_bytes(mesh: Mesh) -> int:
    """Gives the memory of one device. CPU devices share the host's."""
    if stats := first_device(mesh).memory_stats():
        return stats["bytes_limit"]
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // mesh.size


def replicate(tree: Any, mesh: Mesh) -> Any:
    return _place(tree, NamedSharding(mesh, PartitionSpec()))


def shard(tree: Any, mesh: Mesh, axis: int = 0) -> Any:
    """Splits `axis` of every array across the devices."""
    return _place(tree, _split_on(axis, mesh))


def _place(tree: Any, sharding: NamedSharding) -> Any:
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)

    def place(array: np.ndarray) -> jax.Array:  # `device_put` would send it all, to compare it.
        return jax.make_array_from_callback(array.shape, sharding, lambda part: array[part])

    return jax.tree.map(lambda leaf: place(np.asarray(leaf)), tree)


def local_shard(rows: np.ndarray, axis: int = 0) -> np.ndarray:
    """Gives the part of a global batch that this host's devices take."""
    return np.split(rows, jax.process_count(), axis)[jax.process_index()]


def join_hosts(tree: Any, mesh: Mesh, axis: int = 0) -> Any:
    """Shards arrays of which each host holds only its `own_share`."""
    return jax.make_array_from_process_local_data(_split_on(axis, mesh), tree)


def _split_on(axis: int, mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, AXIS))
