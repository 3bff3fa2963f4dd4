"""What jaxcl says while it works, on standard error. Set JAXCL_QUIET=1 to silence it."""

import os
import sys
from typing import Any

from tqdm.auto import tqdm


def say(message: str) -> None:
    if not os.environ.get("JAXCL_QUIET"):
        tqdm.write(message, file=sys.stderr)


def progress(label: str, total: int, **options: Any) -> tqdm:
    """Makes a progress bar that shows only for work that takes a while."""
    options = {"delay": 2, "leave": False, "mininterval": 1, "unit": "image"} | options
    return tqdm(desc=label, total=total, disable=bool(os.environ.get("JAXCL_QUIET")), **options)
