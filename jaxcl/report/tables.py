"""Numbers and tables as text, for the terminal and the page alike."""

from collections.abc import Sequence

Table = list[list[str]]  # The first row is the header.


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}"


def estimate(value: float, high: float | None, is_accuracy: bool = True) -> str:
    """Writes a value, and the half-width of its interval if it has one."""
    show = percent if is_accuracy else "{:.3f}".format
    return show(value) + ("" if high is None else f" ± {show(high - value)}")


def as_text(table: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    ]
    return "\n".join([lines[0], "-" * len(lines[0]), *lines[1:]])
