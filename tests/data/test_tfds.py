"""Every set here is prepared by TFDS itself, from files that the tests write."""

import functools
import importlib.util
import io
import os
import shutil
import subprocess
import sys
import tarfile
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest
from PIL import Image

import jaxcl
from jaxcl import JaxclError
from jaxcl.data import DataSettings, load_dataset
from jaxcl.data.decoding import decode
from jaxcl.data.decoding.pixel_format import PixelFormat
from jaxcl.data.decoding.pixels import Pixels
from jaxcl.storage import checkpoints
from jaxcl.storage.run_folder import RunFolder
from tests import bucket, samples

FORMATS = ["tfrecord", "array_record"]
# TensorFlow is installed, and loading it ends the process: its client would bypass the stand-in.
NO_TENSORFLOW = """
import os, sys
os.environ.pop("EPATH_USE_TF")
def watch(event, arguments):
    if event == "import" and arguments[0].startswith("tensorflow."):
        os._exit(3)
sys.addaudithook(watch)
import jaxcl
"""
COUNTS = {"train": 48, "validation": 9, "test": 5}


@pytest.fixture(scope="module", autouse=True)
def tfds():
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True  # Some versions ask Google's bucket about each set.
    return tfds


@pytest.fixture(scope="module")
def prepared(tfds, tmp_path_factory):
    """A data directory for each format, with a set shaped like imagenet2012."""
    root = tmp_path_factory.mktemp("tfds")

    class LikeImagenet(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "image": tfds.features.Image(encoding_format="jpeg"),
                "label": tfds.features.ClassLabel(names=samples.CLASSES),
                "file_name": tfds.features.Text(),
                "attributes": {"wide": np.bool_},
            }
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, dl_manager):
            return {split: self._generate_examples(split) for split in COUNTS}

        def _generate_examples(self, split):
            images, labels = samples.coloured(COUNTS[split], seed=len(split), size=40)
            for row, (image, label) in enumerate(zip(images, labels, strict=True)):
                file = root / f"{split}_{row}.JPEG"
                Image.fromarray(image[:20] if row % 2 else image[:, :30]).save(file)
                example = {"image": str(file), "file_name": file.name}
                label = -1 if split == "test" else label
                yield row, example | {"label": label, "attributes": {"wide": bool(row % 2)}}

    for kind in FORMATS:
        builder = LikeImagenet(data_dir=root / kind, file_format=kind)
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(num_shards=3))
    return root


def settings_for(folder, **changes):
    return DataSettings(source="tfds:like_imagenet", tfds_dir=str(folder), image_size=8, **changes)


@pytest.mark.tensorflow
@pytest.mark.parametrize("kind", FORMATS)
def test_a_prepared_set_reads_as_tfds_reads_it(tfds, prepared, kind):
    settings = settings_for(prepared / kind)
    dataset = load_dataset(settings)
    assert {name: len(split) for name, split in dataset.splits.items()} == COUNTS
    assert (dataset.evaluation, dataset.class_names["label"]) == ("validation", samples.CLASSES)
    assert set(dataset.splits["test"].columns["label"]) == {-1}
    assert dataset.digest == load_dataset(settings_for(prepared / "tfrecord")).digest

    part = load_dataset(settings.replace(train_split="train[10:40]")).train
    theirs = tfds.data_source(
        "like_imagenet", split="train[10:40]", data_dir=prepared / "array_record"
    )
    found = Pixels.for_evaluation(part, settings)[np.arange(30)]
    assert len(part) == len(theirs) == 30
    for row, example in enumerate(theirs):
        content = (prepared / example["file_name"].decode()).read_bytes()
        np.testing.assert_array_equal(
            found[row], decode.frame(content, (8, 8), "centre", PixelFormat())
        )
        assert part.columns["label"][row] == example["label"]
        assert part.columns["attributes_wide"][row] == example["attributes"]["wide"]


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("change", "message"),
    [({"image_key": "img"}, "mean 'image'"), ({"test_split": "validate"}, "'validation'")],
)
def test_wrong_keys_and_splits_are_refused(prepared, change, message):
    with pytest.raises(JaxclError, match=message):
        load_dataset(settings_for(prepared / "tfrecord", **change))


@pytest.mark.tensorflow
@pytest.mark.parametrize("kind", FORMATS)
def test_a_shard_that_is_cut_short_is_named(prepared, tmp_path, kind):
    shard = next(shutil.copytree(prepared / kind, tmp_path / kind).rglob("*train*-00001-*"))
    shard.write_bytes(shard.read_bytes()[:5000])
    with pytest.raises(JaxclError, match=shard.name):
        load_dataset(settings_for(tmp_path / kind))


@pytest.mark.tensorflow
@pytest.mark.parametrize("kind", FORMATS)
def test_a_run_resumes_from_a_bucket_with_no_copy_and_no_tensorflow(prepared, tmp_path, kind):
    settings = samples.TINY | {"data.source": "tfds:like_imagenet", "data.placement": "stream"}
    folder = RunFolder(
        jaxcl.pretrain({}, tmp_path / "run", settings | {"data.tfds_dir": str(prepared / kind)})
    )
    unbroken = checkpoints.read_record(folder.checkpoints, 6)["weights_digest"]
    shutil.rmtree(folder.checkpoints / "6")

    settings |= {"data.tfds_dir": f"gs://bucket/{kind}", "data.cache_gib": 0}
    code = (
        f"{NO_TENSORFLOW}\nprint(jaxcl.run({{}}, {str(folder.path)!r}, {settings})['evaluation'])"
    )
    with bucket.bucket(prepared) as environment:
        environment = os.environ | environment | {"JAXCL_CACHE": str(tmp_path / "empty")}
        output = subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True
        )
    assert "validation split" in output.stdout, output.stderr
    assert checkpoints.read_record(folder.checkpoints, 6)["weights_digest"] == unbroken
    cached = [path for path in (tmp_path / "empty").rglob("*") if path.is_file()]
    assert {path.suffix for path in cached if path.parent.name != "locks"} == {".npz"}


@pytest.mark.tensorflow
def test_cifar10_is_downloaded_and_prepared_with_accelerators_hidden(tfds, tmp_path, monkeypatch):
    import tensorflow as tf
    from tensorflow_datasets.image_classification.cifar import Cifar10

    images, labels = samples.coloured(6, size=32)
    batch = np.c_[labels, images.transpose(0, 3, 1, 2).reshape(6, -1)].astype(np.uint8).tobytes()
    files = {f"data_batch_{n}.bin": batch for n in range(1, 6)} | {"test_batch.bin": batch}
    files["batches.meta.txt"] = "\n".join("abcdefghij").encode()
    with tarfile.open(tmp_path / "cifar-10-binary.tar.gz", "w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))

    hidden, published = [], Cifar10._cifar_info.fget(Cifar10)
    monkeypatch.setattr(
        tf.config, "set_visible_devices", lambda *arguments: hidden.append(arguments)
    )
    settings = DataSettings(source="tfds:cifar10", tfds_dir=str(tmp_path / "data"))
    with bucket.serve(functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as address:
        local = published._replace(url=f"{address}/cifar-10-binary.tar.gz")
        monkeypatch.setattr(Cifar10, "_cifar_info", local)
        dataset = load_dataset(settings)
    assert hidden == [([], "GPU"), ([], "TPU")]
    test = dataset.splits["test"]
    found = zip(
        Pixels.for_evaluation(test, settings)[np.arange(6)], test.columns["label"], strict=True
    )
    expected = zip(images, labels, strict=True)
    assert {(x.tobytes(), y) for x, y in found} == {(x.tobytes(), y) for x, y in expected}
    assert load_dataset(settings).digest == dataset.digest  # With the server gone.


def test_without_tensorflow_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n, *a: None if n == "tensorflow" else find_spec(n, *a)
    )
    with pytest.raises(JaxclError, match=r"pip install '\.\[tfds-prepare\]'"):
        load_dataset(DataSettings(source="tfds:cifar10", tfds_dir=str(tmp_path)))
    with pytest.raises(JaxclError, match="did you mean 'cifar10'"):
        load_dataset(DataSettings(source="tfds:cifarr10", tfds_dir=str(tmp_path)))
