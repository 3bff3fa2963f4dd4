"""Writes a data set's features to a folder, a batch at a time."""

import collections
import contextlib
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from etils import epath

from jaxcl.augment import ViewGroups
from jaxcl.data import Dataset, DataSettings, Split, inputs
from jaxcl.data.decoding.pixel_format import as_rgb8
from jaxcl.data.decoding.pixels import Pixels
from jaxcl.data.sources.folders import is_clutter
from jaxcl.data.subsets import spread_rows
from jaxcl.features.embedder import Embedder
from jaxcl.features.pairs import embed_pairs
from jaxcl.features.settings import FeatureSettings
from jaxcl.features.store import META, PAIRS, UNFINISHED, read_meta
from jaxcl.runtime import hosts
from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.runtime.logs import logger, progress
from jaxcl.runtime.memory import if_memory_runs_out
from jaxcl.storage import formats
from jaxcl.storage.digests import digest
from jaxcl.storage.files import make_folder, read_json, write_json
from jaxcl.storage.lease import Lease

_ORIGIN = ("step", "weights_digest", "data_digest")
_PREVIEWS = 5000
_PREVIEW_SIDE = 48


@if_memory_runs_out("extraction", "lower features.batch_size")
def write_features(
    embedder: Embedder,
    dataset: Dataset,
    folder: epath.Path,
    checkpoint: Mapping[str, Any],
    data: DataSettings,
    views: ViewGroups,
    settings: FeatureSettings,
    lease_seconds: float,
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
    widths = {
        name: width
        for name, width in embedder.widths().items()
        if name in settings.layers
        or (name != "logits" and (settings.head_layers or not name.startswith("head")))
    }
    if clashes := widths.keys() & dataset.class_names.keys():
        raise JaxclError(f"{listing(clashes)} names a layer and a column: rename the column")

    def is_done() -> bool:
        present = _layers_present(folder, meta)
        return widths.keys() <= present.keys() and not (folder / UNFINISHED).exists()

    if hosts.on_leader(is_done):
        logger.info(f"Features of step {meta['step']} are already in {folder}")
        return
    with Lease(folder, lease_seconds).held():
        present = hosts.on_leader(lambda: _begin(folder, meta, widths))
        missing = {name: width for name, width in widths.items() if name not in present}
        for name, split in dataset.splits.items():
            examples = inputs.for_evaluation(split, data)
            batches = embedder.batches(examples, settings.batch_size, tuple(missing))
            if hosts.is_leader():
                _write_layers(folder / name, batches, len(split), missing)
                _write_arrays(folder / name, _columns(dataset, name, data))
            collections.deque(batches, maxlen=0)  # The other hosts embed their shares.
        train, layers = dataset.train, tuple(missing)
        pairs = embed_pairs(embedder, train, data, views, settings.batch_size, layers)
        hosts.on_leader(lambda: _finish(folder, pairs, meta | {"layers": present | widths}))
    logger.info(f"Wrote {listing(present | widths)} to {folder}")


def _begin(folder: epath.Path, meta: dict[str, Any], wanted: Iterable[str]) -> dict[str, int]:
    present = _layers_present(folder, meta)
    if (folder / UNFINISHED).exists():  # That attempt may have torn layers that this one skips.
        places = [*meta["splits"], f"train/{PAIRS}"]
        for place, layer in itertools.product(places, read_json(folder / UNFINISHED)["writing"]):
            (folder / place / f"{layer}.npy").unlink(missing_ok=True)
    writing = [layer for layer in wanted if layer not in present]
    write_json(folder / UNFINISHED, meta | {"layers": present, "writing": writing})
    return present


def _finish(folder: epath.Path, pairs: Mapping[str, np.ndarray], meta: dict[str, Any]) -> None:
    _write_arrays(folder / "train" / PAIRS, pairs)
    write_json(folder / META, formats.stamp("features", meta))
    (folder / UNFINISHED).unlink(missing_ok=True)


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
    make_folder(folder)
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(progress(f"Embedding {folder.name}", count))
        files = {name: stack.enter_context((folder / f"{name}.npy").open("wb")) for name in widths}
        for name, file in files.items():
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, widths[name])}
            np.lib.format.write_array_header_1_0(file, header)
        for batch in batches:
            for name, file in files.items():
                file.write(batch[name].tobytes())
            bar.update(max(map(len, batch.values()), default=0))


def _write_arrays(folder: epath.Path, arrays: Mapping[str, np.ndarray]) -> None:
    make_folder(folder)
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
    small = data.replace(image_size=min(_PREVIEW_SIDE, data.side), cache_gib=0)
    return as_rgb8(Pixels.for_evaluation(sample, small)[np.arange(len(sample))])
