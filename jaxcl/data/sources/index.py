"""Remembers what a pass over the files found, so that a restart does not repeat the pass."""

import contextlib
import os
from collections.abc import Mapping

import numpy as np
from etils import epath

from jaxcl.data.settings import DataSettings
from jaxcl.data.sources.arrays import read_npz
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage.digests import digest
from jaxcl.storage.files import is_remote, write_npz


def signature(path: str) -> str:
    """Gives a text that changes whenever the file does."""
    if is_remote(path):
        remote = epath.Path(path).stat()
        return f"{remote.length}:{remote.mtime}"
    local = os.stat(path)
    return f"{local.st_size}:{local.st_mtime_ns}:{local.st_ctime_ns}"


class Index:
    """A stored set of arrays. Losing it costs only time, so its faults are no errors."""

    def __init__(self, settings: DataSettings, *key: object) -> None:
        self._path = settings.index_folder() / f"{digest(*key)}.npz"

    def read(self) -> dict[str, np.ndarray] | None:
        try:
            return read_npz(self._path)
        except (OSError, JaxclError):
            return None

    def write(self, arrays: Mapping[str, np.ndarray]) -> None:
        with contextlib.suppress(OSError):
            write_npz(self._path, arrays)
