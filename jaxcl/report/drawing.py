"""What all figures share: their style, and their way into a page."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # A class named "$5 to $10" is text.
}
_LONGEST_NAME = 22


@contextlib.contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The page's tables show any script.
        yield


def panels(count: int, width: float, height: float, across: int = 3) -> tuple[Figure, list[Axes]]:
    columns = min(count, across)
    rows = -(-count // columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def data_url(picture: Figure | np.ndarray | bytes) -> str:
    content = io.BytesIO()
    if isinstance(picture, Figure):
        _write_logarithms_plainly(picture)
        picture.savefig(content, format="png", dpi=120)
    elif isinstance(picture, np.ndarray):
        Image.fromarray(picture).save(content, "PNG")
    else:
        content.write(picture)
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def _write_logarithms_plainly(figure: Figure) -> None:
    """Matplotlib writes their ticks as mathematics, which our style does not parse."""
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        if axis.get_scale() == "log":
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
