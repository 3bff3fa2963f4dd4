"""Turns running out of memory into advice."""

import contextlib
from collections.abc import Iterator

import jax

from jaxcl.runtime.errors import JaxclError, first_line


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
