"""Numbers and tables as text, for the terminal and the page alike."""

import re
from collections.abc import Sequence

type Table = list[list[str]]  # The first row is the header.
_NUMBERS = re.compile(r"(?:[-+–±\d.,%() ]|to|(?<=\d)e)*")


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:z.1f}"


def estimate(value: float, high: float | None, is_accuracy: bool = True) -> str:
    """Writes a value, and the half-width of its interval if it has one."""
    show = percent if is_accuracy else "{:z.3f}".format
    return show(value) + ("" if high is None else f" ± {show(high - value)}")


def numeric_columns(table: Sequence[Sequence[str]]) -> list[bool]:
    """Tells which columns to set flush right. The first names the rows."""
    columns = list(zip(*table, strict=True))[1:]
    return [False, *(all(map(_NUMBERS.fullmatch, column[1:])) for column in columns)]


def as_text(table: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    sides = [">" if is_numeric else "<" for is_numeric in numeric_columns(table)]
    lines = ["  ".join(map("{:{}{}}".format, row, sides, widths)) for row in table]
    return "\n".join(map(str.rstrip, [lines[0], "-" * len(lines[0]), *lines[1:]]))
