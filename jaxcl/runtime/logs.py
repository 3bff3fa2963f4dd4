"""The `jaxcl` logger and progress bars, on standard error. JAXCL_QUIET=1 silences both."""

import logging
import os
import sys
from typing import Any

from tqdm.auto import tqdm
from tqdm.std import TqdmDefaultWriteLock


class _Bar(tqdm):
    # tqdm's usual lock also holds a semaphore, of which Python warns when a run is killed.
    _lock = TqdmDefaultWriteLock.th_lock


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not os.environ.get("JAXCL_QUIET"):
            _Bar.write(self.format(record), file=sys.stderr)


logger = logging.getLogger("jaxcl")
logger.addHandler(_AboveBars())
logger.setLevel(logging.INFO)
logger.propagate = False  # Orbax gives the root logger a handler, which would repeat each line.


def progress(label: str, total: int, **options: Any) -> tqdm:
    """Makes a progress bar that shows only for work that takes a while."""
    options = {"delay": 2, "leave": False, "mininterval": 1, "unit": "image"} | options
    return _Bar(desc=label, total=total, disable=bool(os.environ.get("JAXCL_QUIET")), **options)
