"""TensorFlow Datasets. Reading a prepared set needs no TensorFlow; preparing one does."""

import functools
import importlib.util
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath

from jaxcl.data.dataset import Source, Split
from jaxcl.data.decoding import decode
from jaxcl.data.decoding.pixel_format import PixelFormat
from jaxcl.data.labels import MISSING, column_name
from jaxcl.data.settings import DataSettings
from jaxcl.data.sources import records
from jaxcl.data.sources.image_files import format_of, split_of
from jaxcl.data.sources.index import Index, signature
from jaxcl.data.splits import match_splits
from jaxcl.data.workers import worker_pool
from jaxcl.runtime.errors import JaxclError, listing, unknown
from jaxcl.runtime.logs import logger, progress
from jaxcl.storage.files import as_path


def read(name: str, settings: DataSettings) -> Source:
    import tensorflow_datasets as tfds

    data_dir = settings.tfds_dir and str(as_path(settings.tfds_dir))
    try:
        builder = tfds.core.read_only_builder.builder_from_files(name, data_dir=data_dir)
    except tfds.core.DatasetNotFoundError:
        builder = _prepare(name, data_dir)
    return _read_prepared(builder, settings)


def read_folder(path: epath.Path, settings: DataSettings) -> Source:
    import tensorflow_datasets as tfds

    return _read_prepared(tfds.builder_from_directory(path), settings)


def _prepare(name: str, data_dir: str | None) -> Any:
    import tensorflow_datasets as tfds

    try:
        tfds.builder_cls(name.partition("/")[0].partition(":")[0])
    except (tfds.core.DatasetNotFoundError, ValueError):
        raise unknown("TFDS set", name, tfds.list_builders(with_community_datasets=False)) from None
    if importlib.util.find_spec("tensorflow") is None:
        raise JaxclError(
            f"tfds:{name} is not prepared in {data_dir or tfds.core.constants.DATA_DIR}, and TFDS "
            "needs TensorFlow to prepare it: run `pip install '.[tfds-prepare]'` in jaxcl's "
            "checkout (or `pip install tensorflow-cpu`), or point data.tfds_dir at a prepared copy"
        )
    import tensorflow as tf

    for kind in ("GPU", "TPU"):  # TensorFlow would take the accelerator's memory from JAX.
        tf.config.set_visible_devices([], kind)
    logger.info(f"Downloading and preparing tfds:{name}; this happens once")
    try:
        builder = tfds.builder(name, data_dir=data_dir, file_format="array_record")
        builder.download_and_prepare()
    except Exception as error:  # Downloads and each set's own code raise many kinds.
        raise JaxclError(f"TFDS could not prepare {name}: {error}") from error
    return builder


def _read_prepared(builder: Any, settings: DataSettings) -> Source:
    import tensorflow_datasets as tfds

    info = builder.info
    if info.file_format and info.file_format.value not in ("tfrecord", "array_record"):
        raise JaxclError(
            f"{info.name} is stored as {info.file_format.value}: prepare it as records"
        )
    features = dict(_leaves(info.features))
    images = [key for key, feature in features.items() if isinstance(feature, tfds.features.Image)]
    image_key = settings.image_key or (images[0] if len(images) == 1 else "image")
    if image_key not in images:
        raise unknown(f"data.image_key for {info.name}", image_key, images)
    keys = [
        key
        for key, feature in features.items()
        if isinstance(feature, tfds.features.Tensor)
        and feature.shape == ()
        and np.dtype(feature.np_dtype).kind in "iub"
    ]
    names = {column_name(k): features[k].names for k in keys if getattr(features[k], "names", None)}

    named = settings.named_splits()  # These may be slices, such as train[:10%].
    chosen = match_splits([*info.splits, *named.values()], named)
    if not chosen:
        raise JaxclError(f"{info.name} has the splits {listing(info.splits)}: set data.train_split")
    splits: dict[str, Split] = {}
    for ours, theirs in sorted(chosen.items(), key=lambda item: item[0] != "train"):
        try:
            instructions = info.splits[theirs].file_instructions
        except (KeyError, ValueError):
            raise unknown(f"split of {info.name}", theirs, info.splits) from None
        pixels = splits["train"].format if splits else None
        splits[ours] = _read_split(ours, instructions, image_key, keys, settings, pixels)
    return Source({name: splits[name] for name in chosen}, names)


def _leaves(features: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    import tensorflow_datasets as tfds

    for key, feature in features.items():
        if isinstance(feature, tfds.features.FeaturesDict):
            yield from _leaves(feature, f"{prefix}{key}/")
        else:
            yield prefix + key, feature


def _read_split(
    name: str,
    instructions: Sequence[Any],
    image_key: str,
    keys: list[str],
    settings: DataSettings,
    pixels: PixelFormat | None,
) -> Split:
    def read_shard(shard: int) -> dict[str, np.ndarray]:
        part = instructions[shard]
        index = _index_shard(part.filename, image_key, keys, settings)
        stop = len(index["spans"]) if part.take < 0 else part.skip + part.take
        if stop > len(index["spans"]):
            raise JaxclError(f"{part.filename} is cut short: prepare or copy it again")
        rows = np.arange(part.skip, stop)
        file = posixpath.basename(part.filename)
        ids = [f"{file}__{row}" for row in rows]  # As TFDS spells them.
        found = {key: values[rows] for key, values in index.items()}
        return found | {"ids": np.array(ids, str), "shards": np.full(len(rows), shard)}

    shards = []
    with progress(f"Indexing {name}", len(instructions), unit="shard") as bar:
        for shard in worker_pool(settings).map(read_shard, range(len(instructions))):
            shards.append(shard)
            bar.update()
    joined = {key: np.concatenate([shard[key] for shard in shards]) for key in shards[0]}
    paths = [part.filename for part in instructions]
    read = functools.partial(_read_image, paths, joined["shards"], joined["spans"], image_key)
    columns = {column_name(key): joined["values"][:, place] for place, key in enumerate(keys)}
    pixels = pixels or format_of(joined["facts"], settings)
    return split_of(read, joined["ids"], joined["facts"], columns, pixels)


def _index_shard(
    path: str, image_key: str, keys: list[str], settings: DataSettings
) -> Mapping[str, np.ndarray]:
    """Reads a shard once, for each record's place, labels and picture's digest and size."""
    index = Index(settings, path, signature(path), image_key, keys, decode.FACTS)
    if stored := index.read():
        return stored
    spans, facts, values = [], [], []
    for row, (start, stop, record) in enumerate(records.scan(path)):
        try:
            example = _parse(record)
            facts.append(decode.inspect(example[image_key].bytes_list.value[0]))
        except Exception as error:  # Protobuf's and Pillow's decoders raise many kinds.
            raise JaxclError(f"record {row} of {path} is broken: {error}") from error
        spans.append((start, stop))
        values.append([next(iter(example[key].int64_list.value), MISSING) for key in keys])
    arrays = {
        "spans": np.array(spans, np.int64).reshape(-1, 2),
        "facts": np.array(facts, decode.FACTS),
        "values": np.array(values, np.int64).reshape(len(spans), len(keys)),
    }
    index.write(arrays)
    return arrays


def _parse(record: bytes) -> Any:
    from tensorflow_datasets.proto import tf_example_pb2

    return tf_example_pb2.Example.FromString(record).features.feature


def _read_image(
    paths: list[str], shards: np.ndarray, spans: np.ndarray, image_key: str, position: int
) -> bytes:
    record = records.fetch(paths[shards[position]], *spans[position].tolist())
    return _parse(record)[image_key].bytes_list.value[0]
