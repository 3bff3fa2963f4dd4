"""What jaxcl says while it works, on standard error. Set JAXCL_QUIET=1 to silence it."""

import os
import sys
from typing import Any

from tqdm.auto import tqdm
from tqdm.std import TqdmDefaultWriteLock


class _Bar(tqdm):
    # tqdm's usual lock also holds a semaphore, of which Python warns when a run is killed.
    _lock = TqdmDefaultWriteLock.th_lock


def say(message: str) -> None:
    if not os.environ.get("JAXCL_QUIET"):
        _Bar.write(message, file=sys.stderr)


def progress(label: str, total: int, **options: Any) -> tqdm:
    """Makes a progress bar that shows only for work that takes a while."""
    options = {"delay": 2, "leave": False, "mininterval": 1, "unit": "image"} | options
    return _Bar(desc=label, total=total, disable=bool(os.environ.get("JAXCL_QUIET")), **options)
