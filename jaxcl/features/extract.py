"""Writes a data set's features to a folder, a batch at a time."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from etils import epath

from jaxcl.augment import ViewPair
from jaxcl.data import Dataset, DataSettings, Split, inputs
from jaxcl.data.folders import is_clutter
from jaxcl.data.pixels import Pixels
from jaxcl.features.embedder import Embedder
from jaxcl.features.pairs import embed_pairs
from jaxcl.features.settings import FeatureSettings
from jaxcl.features.store import META, PAIRS, UNFINISHED, read_meta, spread_rows
from jaxcl.runtime import formats
from jaxcl.runtime.digests import digest
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.files import read_json, write_json
from jaxcl.runtime.messages import progress, say

_ORIGIN = ("step", "weights_digest", "data_digest")
_PREVIEWS = 5000
_PREVIEW_SIDE = 48


def write_features(
    embedder: Embedder,
    dataset: Dataset,
    folder: epath.Path,
    checkpoint: Mapping[str, Any],
    data: DataSettings,
    views: ViewPair,
    settings: FeatureSettings,
) -> None:
    """Does nothing if `folder` already holds these features, and refuses if it holds others."""
    meta = {
        "step": checkpoint["step"],
        "weights_digest": checkpoint["weights_digest"],
        "source": data.source,
        "data_digest": dataset.digest,
        "ids_digest": digest(*(split.ids for split in dataset.splits.values())),
        "splits": {name: len(split) for name, split in dataset.splits.items()},
        "label": dataset.label,
        "evaluation": {"split": dataset.evaluation, "note": dataset.evaluation_note},
        "class_names": dataset.class_names,
    }
    present = _layers_present(folder, meta)
    widths = {
        name: width
        for name, width in embedder.widths().items()
        if name != "logits" and (settings.head_layers or not name.startswith("head"))
    }
    missing = {name: width for name, width in widths.items() if name not in present}
    if not missing and not (folder / UNFINISHED).exists():
        say(f"Features of step {meta['step']} are already in {folder}")
        return

    write_json(folder / UNFINISHED, meta | {"layers": present})
    for name, split in dataset.splits.items():
        batches = embedder.batches(
            inputs.for_evaluation(split, data), settings.batch_size, tuple(missing)
        )
        _write_layers(folder / name, batches, len(split), missing)
        _write_arrays(folder / name, _columns(dataset, name, data))
    pairs = embed_pairs(embedder, dataset.train, data, views, settings.batch_size, tuple(missing))
    _write_arrays(folder / "train" / PAIRS, pairs)
    write_json(folder / META, formats.stamp("features", meta | {"layers": present | widths}))
    (folder / UNFINISHED).unlink(missing_ok=True)
    say(f"Wrote {', '.join(missing)} to {folder}")


def _layers_present(folder: epath.Path, meta: Mapping[str, Any]) -> dict[str, int]:
    stored = read_json(folder / UNFINISHED) if (folder / UNFINISHED).exists() else read_meta(folder)
    if stored is None:
        if folder.exists() and not (folder.is_dir() and _is_empty(folder)):
            raise JaxclError(f"{folder} is not empty: choose another --out")
        return {}
    if any(stored.get(key) != meta[key] for key in _ORIGIN):
        raise JaxclError(
            f"{folder} holds features of another checkpoint or data set (step {stored.get('step')} "
            f"on {stored.get('source')}): choose another --out, or delete that folder"
        )
    if stored["ids_digest"] != meta["ids_digest"]:  # The same pictures, renamed.
        return {}
    return {
        layer: width
        for layer, width in stored["layers"].items()
        if all((folder / split / f"{layer}.npy").exists() for split in meta["splits"])
    }


def _is_empty(folder: epath.Path) -> bool:
    return all(is_clutter(path.name) for path in folder.iterdir())


def _write_layers(
    folder: epath.Path,
    batches: Iterable[Mapping[str, np.ndarray]],
    count: int,
    widths: Mapping[str, int],
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(progress(f"Embedding {folder.name}", count))
        files = {name: stack.enter_context((folder / f"{name}.npy").open("wb")) for name in widths}
        for name, file in files.items():
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, widths[name])}
            np.lib.format.write_array_header_1_0(file, header)
        for batch in batches:
            for name, file in files.items():
                file.write(batch[name].tobytes())
            bar.update(len(batch[name]))


def _write_arrays(folder: epath.Path, arrays: Mapping[str, np.ndarray]) -> None:
    folder.mkdir(exist_ok=True)
    for name, array in arrays.items():
        with (folder / f"{name}.npy").open("wb") as file:
            np.save(file, array, allow_pickle=False)


def _columns(dataset: Dataset, name: str, data: DataSettings) -> dict[str, np.ndarray]:
    split = dataset.splits[name]
    arrays = {"id": split.ids, **split.columns}
    if name == "train" and dataset.evaluation is not None:
        arrays["for_validation"] = dataset.for_validation
    elif name == "train" and split.tokens is None:
        arrays["previews"] = _previews(split, data)
    return arrays


def _previews(split: Split, data: DataSettings) -> np.ndarray:
    """Makes small pictures, with which the report can show neighbours when the data is gone."""
    sample = split.take(spread_rows(len(split), _PREVIEWS))
    small = data.replace(image_size=min(_PREVIEW_SIDE, data.image_size), cache_gib=0)
    return Pixels.for_evaluation(sample, small)[np.arange(len(sample))]
