"""Keeps freed memory for the next step, and turns running out of it into advice."""

import contextlib
import ctypes
import importlib.util
import platform
from collections.abc import Iterator

import jax

from jaxcl.runtime.errors import JaxclError, first_line

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Stops glibc from returning each step's scratch buffer to the kernel, to fault in again.

    It must run before JAX starts its threads, so it goes by what is installed, not by the devices.
    """
    has_accelerator = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    on_cpu = jax.config.values["jax_platforms"] == "cpu" or not has_accelerator
    if on_cpu and platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**31 - 1)):
            ctypes.CDLL(None).mallopt(option, value)


@contextlib.contextmanager
def if_memory_runs_out(work: str, advice: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ValueError, jax.errors.JaxRuntimeError) as error:
        cause = first_line(error)
        is_xlas = "RESOURCE_EXHAUSTED" in cause or "out of memory" in cause.lower()
        if not (is_xlas or isinstance(error, MemoryError)):
            raise
        raise JaxclError(f"{work} ran out of memory ({cause[:200]}): {advice}") from error
