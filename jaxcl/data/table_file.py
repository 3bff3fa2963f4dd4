"""Reads a table as people, spreadsheets and data frames save it."""

import csv
import io
import json
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from etils import epath

from jaxcl.data.labels import column_name
from jaxcl.runtime.errors import JaxclError, listing

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # Rows
_WIDEST_CELL = 512


def read_table(path: epath.Path, keys: Collection[str], hint: str) -> dict[str, np.ndarray]:
    """Gives each column as text, under its `column_name`. One of them must be among `keys`."""
    if path.suffix.lower() == ".parquet":
        columns = _named(_read_parquet(path), path)
    elif path.suffix.lower() == ".jsonl":
        columns = _named(_read_json_lines(path), path)
    else:
        columns = _read_delimited(path, keys)
    if not any(key in columns for key in keys):
        raise JaxclError(f"{path} has no column named {listing(map(_as_written, keys))}: {hint}")
    if not all(map(len, columns.values())):
        raise JaxclError(f"{path} has no rows under its header")
    return {name: _as_array(cells) for name, cells in columns.items()}


def _as_written(name: str) -> str:
    return name.removesuffix("_column")


def _as_array(cells: Sequence[str]) -> np.ndarray:
    """One long text must not make every cell as wide."""
    return np.array(cells, object if max(map(len, cells)) > _WIDEST_CELL else str)


def _text_of(path: epath.Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        kind = "UTF-8" if path.suffix.lower() == ".jsonl" else "CSV UTF-8"
        raise JaxclError(f"{path} is not UTF-8 (byte {error.start}): save it as {kind}") from None


def _read_parquet(path: epath.Path) -> dict[str, list[object]]:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(pyarrow.BufferReader(path.read_bytes()))
    except pyarrow.ArrowException as error:
        raise JaxclError(f"cannot read {path} as Parquet: {error}") from error
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    return table.select(names).to_pydict()


def _read_json_lines(path: epath.Path) -> dict[str, list[object]]:
    records = []
    for number, line in enumerate(io.StringIO(_text_of(path), newline=""), 1):
        try:
            records += [{**json.loads(line)}] if line.strip() else []
        except (ValueError, TypeError):
            raise JaxclError(f"{path}, line {number}: not a JSON object") from None
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _named(columns: Mapping[str, list[object]], path: epath.Path) -> dict[str, list[str]]:
    _check_distinct(list(map(column_name, columns)), path)
    return {
        column_name(name): ["" if cell is None else str(cell).strip() for cell in cells]
        for name, cells in columns.items()
        if column_name(name)
    }


def _check_distinct(header: list[str], path: epath.Path) -> None:
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise JaxclError(f"{path} has two columns named {listing(sorted(repeated))}")


def _read_delimited(path: epath.Path, keys: Collection[str]) -> dict[str, list[str]]:
    """The header is the first row that names one of `keys`."""
    text = _text_of(path)
    headers = {delimiter: _find_header(text, delimiter, keys) for delimiter in _DELIMITERS}
    delimiter = max(headers, key=lambda delimiter: len(headers[delimiter][1]))
    header_line, header = headers[delimiter]
    if not header:
        return {}
    _check_distinct(header, path)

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
