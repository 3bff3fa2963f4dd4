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
    devices = jax.devices()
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
    return f"{mesh.size} × {first_device(mesh).device_kind}"


def memory_bytes(mesh: Mesh) -> int:
    """Gives the memory of one device. CPU devices share the host's."""
    if stats := first_device(mesh).memory_stats():
        return stats["bytes_limit"]
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // mesh.size


def replicate(tree: Any, mesh: Mesh) -> Any:
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


def shard(tree: Any, mesh: Mesh, axis: int = 0) -> Any:
    """Splits `axis` of every array across the devices."""
    return jax.device_put(tree, _split_on(axis, mesh))


def join_hosts(tree: Any, mesh: Mesh, axis: int = 0) -> Any:
    """Does the same when each host holds only its own part of `axis`."""
    return jax.make_array_from_process_local_data(_split_on(axis, mesh), tree)


def _split_on(axis: int, mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, AXIS))
