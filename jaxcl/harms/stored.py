"""Reads embeddings and labels that any framework stored."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from etils import epath

from jaxcl.data.labels import USUAL_LABELS, column_name
from jaxcl.data.sources.arrays import read_npz
from jaxcl.data.sources.table_file import read_table
from jaxcl.data.sources.tables import PATH_COLUMNS, SUFFIXES
from jaxcl.data.splits import evaluation_split
from jaxcl.features.layers import layer_order
from jaxcl.features.store import read_features, read_npy, take_layers
from jaxcl.runtime.errors import JaxclError, listing, unknown
from jaxcl.storage.files import PathLike, as_path
from jaxcl.storage.run_folder import RunFolder

# A run, a feature folder, an .npy or .npz file, a table, or what one of those files would hold.
type Stored = PathLike | np.ndarray | Mapping[str, Any]
_ID_COLUMNS = (column_name("id"), "ids", *PATH_COLUMNS)


@dataclasses.dataclass(frozen=True)
class Sheet:
    """Rows of one source: any layers, any columns, and ids if it has them."""

    name: str
    layers: Mapping[str, np.ndarray]
    columns: Mapping[str, np.ndarray]
    ids: np.ndarray | None = None
    class_names: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)
    label: str | None = None

    def __len__(self) -> int:
        return len(next(iter({**self.layers, **self.columns}.values())))


def read_embeddings(source: Stored, name: str, split: str | None) -> Sheet:
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if as_path(source).is_dir():
            return _read_folder(RunFolder(source), split)
    arrays = _read_arrays(source, "embeddings")
    return _sheet(name, take_layers(arrays, name), arrays)


def read_labels(source: Stored, label: str | None, groups: Sequence[str] = ()) -> Sheet:
    """Reads columns. A lone array is named `label`; a table must have that, or one of `groups`."""
    column = label or "label"
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else f"the {column} array"
    if not name.lower().endswith(SUFFIXES):
        return _sheet(name, {}, _read_arrays(source, column))
    keys = [column_name(name) for name in (*([label] if label else USUAL_LABELS), *groups)]
    return _sheet(
        name, {}, read_table(as_path(name), keys, "name the column of classes with --label")
    )


def _read_arrays(source: Stored, lone: str) -> dict[str, np.ndarray]:
    if isinstance(source, str | os.PathLike):
        path = as_path(source)
        if not path.is_file():
            raise JaxclError(f"there is no file {source}")
        if path.suffix.lower() not in (".npy", ".npz"):
            raise JaxclError(f"cannot read {source}: save arrays with numpy.save or numpy.savez")
        source = read_npz(path) if path.suffix.lower() == ".npz" else read_npy(path)
    has_columns = hasattr(source, "items") and getattr(source, "ndim", 2) == 2  # As a data frame.
    named = cast(Mapping, source).items() if has_columns else [(lone, source)]
    arrays = {str(name): np.asarray(values) for name, values in named}
    return {name: _as_text(array) for name, array in arrays.items() if array.ndim}


def _as_text(array: np.ndarray) -> np.ndarray:
    if array.dtype != object:
        return array
    return np.where(np.equal(array, None), "", array).astype(str)


def _sheet(name: str, layers: Mapping[str, np.ndarray], arrays: dict[str, np.ndarray]) -> Sheet:
    columns = {column_name(key): values for key, values in arrays.items()}
    named = [key for key in columns if key.removesuffix("_names") in columns.keys() - {key}]
    class_names = {
        key.removesuffix("_names"): columns.pop(key).astype(str).tolist() for key in named
    }
    lengths = {key: len(values) for key, values in {**layers, **columns}.items()}
    if len(set(lengths.values())) != 1:
        found = listing(f"{key} {length}" for key, length in lengths.items()) or "there are none"
        raise JaxclError(f"the arrays in {name} must have one length: {found}")
    key = next((key for key in _ID_COLUMNS if key in columns), None)
    ids = None if key is None else columns.pop(key)
    return Sheet(
        name, {k: layers[k] for k in sorted(layers, key=layer_order)}, columns, ids, class_names
    )


def _read_folder(folder: RunFolder, split: str | None) -> Sheet:
    path: epath.Path = folder.features if folder.is_run() else folder.path
    if not path.exists():
        raise JaxclError(f"{folder.path} has no features yet: run `jaxcl extract {folder.path}`")
    features = read_features(path)
    labels = {
        name: s.columns.get(features.label, np.zeros(1)) for name, s in features.splits.items()
    }
    split = split or evaluation_split(labels) or "train"
    if split not in features.splits:
        raise unknown(f"split of {path}", split, features.splits)
    found = features.splits[split]
    layers = {name: found.layers[name] for name in features.layers}
    columns = {name: codes for name, codes in found.columns.items() if features.class_names[name]}
    label = features.label if features.label in columns else None
    return Sheet(f"{path} ({split})", layers, columns, found.ids, features.class_names, label)
