"""Reads a CSV file, or its like, as people and spreadsheets save it."""

import csv
import io
from collections.abc import Collection, Iterator

from etils import epath

from jaxcl.data.labels import column_name
from jaxcl.runtime.errors import JaxclError, listing

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # Rows


def check_distinct(header: list[str], path: epath.Path) -> None:
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise JaxclError(f"{path} has two columns named {listing(sorted(repeated))}")


def read_delimited(text: str, path: epath.Path, keys: Collection[str]) -> dict[str, list[str]]:
    """The header is the first row that names one of `keys`."""
    headers = {delimiter: _find_header(text, delimiter, keys) for delimiter in _DELIMITERS}
    delimiter = max(headers, key=lambda delimiter: len(headers[delimiter][1]))
    header_line, header = headers[delimiter]
    if not header:
        return {}
    check_distinct(header, path)

    rows = []
    named = max(place for place, name in enumerate(header) if name) + 1
    for line, row in _rows(text, delimiter, path):
        if line <= header_line or not any(row) or _is_header(row, header):
            continue
        if len(row) < named or any(row[len(header) :]):
            raise JaxclError(f"{path}, line {line}: {len(row)} cells under {len(header)} headers")
        rows.append(row)
    return {name: [row[i] for row in rows] for i, name in enumerate(header) if name}


def _is_header(row: list[str], header: list[str]) -> bool:
    """Tells the second header of two files that were joined."""
    return len(row) == len(header) and all(map(str.__eq__, map(column_name, row), header))


def _find_header(text: str, delimiter: str, keys: Collection[str]) -> tuple[int, list[str]]:
    start = "".join(text[: 2**16].splitlines(keepends=True)[:_HEADER_WITHIN])
    reader = csv.reader(io.StringIO(start, newline=""), delimiter=delimiter, skipinitialspace=True)
    headers = [(reader.line_num, list(map(column_name, row))) for row in reader]
    headers = [(line, names) for line, names in headers if any(name in keys for name in names)]
    # A title such as "Image" can look like a header of one column.
    wide = [(line, names) for line, names in headers if sum(map(bool, names)) > 1]
    return next(iter(wide or headers), (0, []))


def _rows(text: str, delimiter: str, path: epath.Path) -> Iterator[tuple[int, list[str]]]:
    lines, start = io.StringIO(text, newline="").readlines(), 0
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if reader.line_num > start + 1:  # A stray quote must not swallow the rows after it.
                list(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
            start = reader.line_num
            yield start, [cell.strip() for cell in row]
    except csv.Error as error:
        raise JaxclError(f"{path}, line {start + 1}: {error}; check its quotes") from error
