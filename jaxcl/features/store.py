"""Reads a feature folder, `SPLIT/NAME.npy`, whoever wrote it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

from jaxcl.data.labels import USUAL_LABELS, number_columns, usual_label
from jaxcl.data.sources.arrays import not_arrays
from jaxcl.data.sources.folders import is_clutter, subfolders
from jaxcl.data.splits import match_splits
from jaxcl.features.layers import layer_order
from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.storage import formats
from jaxcl.storage.files import PathLike, as_path, is_remote, loadable

META = "meta.json"
PAIRS = "pairs"
UNFINISHED = "unfinished"  # A file that stands in the folder while jaxcl writes to it.


@dataclasses.dataclass(frozen=True)
class FeatureSplit:
    layers: Mapping[str, np.ndarray]  # Each (N, width), mapped from disk.
    columns: Mapping[str, np.ndarray]  # Each (N,) class indices, or -1.
    ids: np.ndarray | None = None
    for_validation: np.ndarray | None = None
    previews: np.ndarray | None = None  # Small pictures of the rows that `spread_rows` names.
    pairs: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # Of two views.

    def __len__(self) -> int:
        return len(next(iter(self.layers.values())))


@dataclasses.dataclass(frozen=True)
class Features:
    splits: Mapping[str, FeatureSplit]
    class_names: Mapping[str, list[str]]
    meta: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.meta.get("label") or usual_label(self.class_names) or "label"

    @property
    def layers(self) -> list[str]:
        return sorted(self.splits["train"].layers, key=layer_order)


def read_meta(folder: epath.Path) -> dict[str, Any] | None:
    return formats.read("features", folder / META) if (folder / META).exists() else None


def read_features(path: PathLike) -> Features:
    """Opens a feature folder. In each split, matrices are layers and vectors are columns."""
    folder = as_path(path)
    if not folder.is_dir():
        raise JaxclError(f"{folder} is not a folder: name a run, or one that holds train/pre.npy")
    if (folder / UNFINISHED).exists():
        raise JaxclError(f"extraction into {folder} did not finish: run it again")
    meta = read_meta(folder) or {}
    names = meta.get("splits") and {name: name for name in meta["splits"]}
    names = names or match_splits(subfolders(folder), {})
    if not names:
        raise JaxclError(f"{folder} is neither a run nor a feature folder: it has no train/pre.npy")
    arrays = {ours: _read_split(folder / theirs) for ours, theirs in names.items()}
    ids, for_validation, previews = (
        {split: found.pop(name, None) for split, found in arrays.items()}
        for name in ("id", "for_validation", "previews")
    )
    layers = {split: take_layers(found, folder / names[split]) for split, found in arrays.items()}
    _check_widths(layers, folder)

    counts = {split: len(next(iter(found.values()))) for split, found in layers.items()}
    given = meta.get("class_names", {})
    given = given if isinstance(given, dict) else {"label": given}
    columns, class_names = number_columns(arrays, counts, given)
    splits = {
        split: FeatureSplit(
            layers[split],
            columns[split],
            ids[split],
            for_validation[split],
            previews[split],
            {file.stem: read_npy(file) for file in (folder / theirs).glob(f"{PAIRS}/*.npy")},
        )
        for split, theirs in names.items()
    }
    return Features(splits, class_names, meta)


def read_npy(path: epath.Path) -> np.ndarray:
    try:
        return np.load(loadable(path), mmap_mode=None if is_remote(path) else "r")
    except (ValueError, EOFError) as error:
        raise not_arrays(path, error) from error


def _read_split(folder: epath.Path) -> dict[str, np.ndarray]:
    files = [file for file in sorted(folder.glob("*.npy")) if not is_clutter(file.name)]
    arrays = {file.stem: read_npy(file) for file in files}
    arrays = {name: array for name, array in arrays.items() if array.ndim}
    lengths = {name: len(array) for name, array in arrays.items() if name != "previews"}
    if len(set(lengths.values())) > 1:
        found = listing(f"{name}.npy {length}" for name, length in lengths.items())
        raise JaxclError(f"the arrays in {folder} differ in length: {found}")
    return arrays


def take_layers(arrays: dict[str, np.ndarray], place: PathLike) -> dict[str, np.ndarray]:
    """Moves the matrices out of `arrays`, which leaves the columns."""

    def is_layer(name: str, array: np.ndarray) -> bool:
        is_wide = array.ndim > 1 and (array.shape[1] > 1 or array.dtype.kind == "f")
        return is_wide and name.lower() not in USUAL_LABELS

    layers = {name: arrays.pop(name) for name in list(arrays) if is_layer(name, arrays[name])}
    if not layers:
        raise JaxclError(f"{place} holds no features: expected a matrix, (examples, width)")
    for name, layer in layers.items():
        if layer.size and layer[0].size == max(layer.shape[1:]):  # Such as (N, 512, 1, 1).
            layer = layers[name] = layer.reshape(len(layer), -1)
        if layer.ndim != 2 or layer.dtype.kind not in "fiub" or not layer.size:
            raise JaxclError(
                f"{name} in {place} is {layer.dtype} {layer.shape}: "
                "features must be numbers, (examples, width)"
            )
    return layers


def _check_widths(layers: Mapping[str, Mapping[str, np.ndarray]], folder: epath.Path) -> None:
    widths = {s: {name: x.shape[1] for name, x in found.items()} for s, found in layers.items()}
    for split, found in widths.items():
        if found != widths["train"]:
            raise JaxclError(
                f"in {folder}, train has the layers and widths {widths['train']}, "
                f"but {split} has {found}"
            )
