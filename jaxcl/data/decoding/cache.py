"""Decoded images on disk, so that later epochs and runs skip decoding."""

import contextlib
import os
import shutil
import weakref
import zlib
from pathlib import Path
from typing import Self

import numpy as np

from jaxcl.data.settings import DataSettings
from jaxcl.runtime.devices import GIB
from jaxcl.runtime.logs import logger

_SUFFIX = ".jaxcl-pixels"
_CHECKSUM_BYTES = 4
_SPARE_DISK = GIB


class ImageCache:
    """One file of equal slots, filled as images are first read.

    A slot ends in its checksum, so an empty, torn or damaged one is simply decoded again. That
    also lets several processes share the file without a lock.
    """

    def __init__(self, path: Path, count: int, image_bytes: int) -> None:
        self._slot = image_bytes + _CHECKSUM_BYTES
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, self._file)
        os.ftruncate(self._file, count * self._slot)
        os.utime(path)

    @classmethod
    def open(cls, key: str, count: int, image_bytes: int, settings: DataSettings) -> Self | None:
        """Gives None if there is no room, even without the least recently used other sets."""
        if not settings.cache_gib:
            return None
        path = settings.cache_folder() / f"{key}{_SUFFIX}"
        needed = count * (image_bytes + _CHECKSUM_BYTES)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if _make_room(path, needed, settings.cache_gib * GIB):
                return cls(path, count, image_bytes)
            reason = f"they need {needed / GIB:.1f} GiB, more than data.cache_gib or the free disk"
        except OSError as error:
            reason = error.strerror or str(error)
        logger.info(f"Not keeping decoded images in {path.parent}: {reason}")
        return None

    def read_into(self, row: int, image: np.ndarray) -> bool:
        stored = bytearray(_CHECKSUM_BYTES)
        os.preadv(self._file, [image.data, stored], row * self._slot)
        return any(stored) and stored == _checksum(image)

    def write(self, row: int, image: np.ndarray) -> None:
        with contextlib.suppress(OSError):  # A disk that fills later only costs speed.
            os.pwritev(self._file, [image.data, _checksum(image)], row * self._slot)


def _checksum(image: np.ndarray) -> bytes:
    return zlib.crc32(image.data).to_bytes(_CHECKSUM_BYTES)


def _make_room(path: Path, needed: int, budget: float) -> bool:
    sets = {file: file.stat() for file in path.parent.glob(f"*{_SUFFIX}")}
    on_disk = sum(stat.st_blocks * 512 for stat in sets.values())
    room = min(budget, shutil.disk_usage(path.parent).free + on_disk - _SPARE_DISK)
    if needed > room:
        return False
    for file in sorted(sets.keys() - {path}, key=lambda file: -sets[file].st_mtime):
        needed += sets[file].st_size
        if needed > room:
            file.unlink(missing_ok=True)
    return True
