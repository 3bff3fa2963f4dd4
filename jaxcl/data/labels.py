"""Finds label and group columns by name, and numbers their values once for all splits."""

import re
import unicodedata
from collections.abc import Collection, Container, Mapping, Sequence

import numpy as np

from jaxcl.runtime.errors import JaxclError, listing, unknown

MISSING = -1
USUAL_LABELS = ("label", "labels", "class", "class_name", "category", "target", "targets", "y")

_MISSING_TEXT = {"nan", "n/a", "#n/a"}
# Files of these names in a feature folder hold something else.
_RESERVED = re.compile(r"id|pre|post|head\d+|pixels|untrained|for_validation|previews")


def clean_text(text: str) -> str:
    """Also escapes the bytes of a file's name that are not UTF-8, which no figure could draw."""
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode()).strip()


def column_name(header: str) -> str:
    """Turns a header into a name that is safe for a file."""
    name = re.sub(r"\W+", "_", clean_text(header).lower()).strip("_")
    return f"{name}_column" if _RESERVED.fullmatch(name) else name


def find_column(kind: str, name: str, columns: Collection[str]) -> str:
    """Finds a column by its name, or by the header that it had."""
    for spelling in (name, column_name(name)):
        if spelling in columns:
            return spelling
    raise unknown(kind, name, columns)


def choose_label(requested: str | None, columns: Mapping[str, object], setting: str) -> str:
    if requested is not None:
        return find_column(setting, requested, columns)
    if not usual_label(columns) and len(columns) > 1:
        raise JaxclError(f"which column is the label? Set {setting} to one of {listing(columns)}")
    return usual_label(columns) or next(iter(columns), "label")


def usual_label(*tables: Container[str]) -> str | None:
    """Gives the column with a label's usual name, from the first table that has one."""
    return next((name for columns in tables for name in USUAL_LABELS if name in columns), None)


def number_columns(
    splits: Mapping[str, Mapping[str, np.ndarray]],
    counts: Mapping[str, int],
    names: Mapping[str, Sequence[str]],
) -> tuple[dict[str, dict[str, np.ndarray]], dict[str, list[str]]]:
    """Gives each split's columns as class indices, and each column's class names."""
    numbered: dict[str, dict[str, np.ndarray]] = {split: {} for split in splits}
    class_names = {}
    for column in dict.fromkeys(column for columns in splits.values() for column in columns):
        values = {split: columns[column] for split, columns in splits.items() if column in columns}
        codes, class_names[column] = number_column(column, values, names.get(column))
        for split, count in counts.items():
            numbered[split][column] = codes.get(split, np.full(count, MISSING, np.int32))
    return numbered, class_names


def number_column(
    column: str, splits: Mapping[str, np.ndarray], names: Sequence[str] | None = None
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Gives each split's class indices, and the class names.

    Values may be integers, whole floats, text or one-hot rows. With `names`, integers index them.
    """
    flat = {split: _flatten(column, values) for split, values in splits.items()}
    if names is not None and all(values.dtype.kind in "iu" for values in flat.values()):
        highest = max(int(values.max(initial=MISSING)) for values in flat.values())
        if highest >= len(names):
            raise JaxclError(f"column {column!r} holds {highest}, but has {len(names)} class names")
        numbered = {s: np.maximum(v.astype(np.int32), MISSING) for s, v in flat.items()}
        return numbered, list(names)
    distinct = {split: np.unique(values, return_inverse=True) for split, values in flat.items()}
    texts = {split: [_as_text(value) for value in found[0]] for split, found in distinct.items()}
    values = {text for found in texts.values() for text in found} - {""}
    if values != {"-1", "1"}:  # Those two are no and yes, as in CelebA's attributes.
        values.discard("-1")
    classes = sorted(values, key=_natural)
    index = {"": MISSING, "-1": MISSING} | {name: code for code, name in enumerate(classes)}
    codes = {split: np.array([index[t] for t in found], np.int32) for split, found in texts.items()}
    return {split: codes[split][distinct[split][1]] for split in flat}, classes


def _flatten(column: str, values: np.ndarray) -> np.ndarray:
    if values.ndim == 1:
        return values
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(1) <= 1).all():
        return np.where(values.any(1), values.argmax(1), MISSING)
    raise JaxclError(
        f"column {column!r} has shape {values.shape}: give one value, or a one-hot row, an example"
    )


def as_texts(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "iu":
        return values.astype(str)
    return np.array([_as_text(value) for value in values.tolist()], str)


def _as_text(value: object) -> str:
    """Spells 3, 3.0 and "3" alike, and "N/A" as nothing."""
    text = clean_text(value.decode() if isinstance(value, bytes) else str(value))
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", text)
    return "" if text.lower() in _MISSING_TEXT else text


def _natural(name: str) -> tuple[bool, int, str]:
    is_number = re.fullmatch(r"-?\d+", name) is not None
    return not is_number, int(name) if is_number else 0, name
