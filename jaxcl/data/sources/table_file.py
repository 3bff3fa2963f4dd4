"""Reads a delimited, JSON Lines or Parquet table as columns of text."""

import io
import json
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from etils import epath

from jaxcl.data.labels import column_name
from jaxcl.data.sources.delimited import check_distinct, read_delimited
from jaxcl.runtime.errors import JaxclError, listing

_WIDEST_CELL = 512


def read_table(path: epath.Path, keys: Collection[str], hint: str) -> dict[str, np.ndarray]:
    """Gives each column as text, under its `column_name`. One of them must be among `keys`."""
    if path.suffix.lower() == ".parquet":
        columns = _named(_read_parquet(path, keys), path)
    elif path.suffix.lower() == ".jsonl":
        columns = _named(_read_json_lines(path), path)
    else:
        columns = read_delimited(_text_of(path), path, keys)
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


def _read_parquet(path: epath.Path, keys: Collection[str]) -> dict[str, list[object]]:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(pyarrow.BufferReader(path.read_bytes()))
    except pyarrow.ArrowException as error:
        raise JaxclError(f"cannot read {path} as Parquet: {error}") from error
    types = pyarrow.types
    kinds = (types.is_nested, types.is_binary, types.is_large_binary)
    packed = [field.name for field in table.schema if any(is_a(field.type) for is_a in kinds)]
    names = [
        n for n in table.column_names if n not in packed and not n.startswith("__index_level_")
    ]
    wanted = [name for name in packed if column_name(name) in keys]
    if wanted and not any(column_name(name) in keys for name in names):
        raise JaxclError(
            f"column {wanted[0]!r} of {path} holds bytes or lists: give one text or number a row, "
            "and save any images as files"
        )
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
    check_distinct(list(map(column_name, columns)), path)
    return {
        column_name(name): ["" if cell is None else str(cell).strip() for cell in cells]
        for name, cells in columns.items()
        if column_name(name)
    }
