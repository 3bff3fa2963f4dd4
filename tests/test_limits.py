import io
import struct
import tracemalloc
import zipfile
import zlib

import jax
import numpy as np
import pytest
from PIL import Image

import jaxcl
from jaxcl import JaxclError
from jaxcl.data import DataSettings, load_dataset
from jaxcl.train import loop
from tests import samples


def refused_in_little_memory(work, message):
    tracemalloc.start()
    try:
        with pytest.raises(JaxclError, match=message):
            work()
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


def test_an_image_of_10_gigapixels_is_refused_by_its_header(tmp_path):
    content = io.BytesIO()
    Image.new("RGB", (1, 1)).save(content, "PNG")
    header = b"IHDR" + struct.pack(">II", 10**5, 10**5) + content.getvalue()[24:29]
    checked = header + struct.pack(">I", zlib.crc32(header))
    (tmp_path / "vast.png").write_bytes(content.getvalue()[:12] + checked + content.getvalue()[33:])
    message = r"vast\.png: more than 178,956,970 pixels"
    refused_in_little_memory(lambda: load_dataset(DataSettings(source=str(tmp_path))), message)


def test_an_array_that_claims_a_petabyte_is_refused(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "train.npz", "w") as archive,
        archive.open("image.npy", "w") as file,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": (2**20, 2**15, 2**15)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(JaxclError, match=r"train\.npz ran out of memory.*image files"):
        load_dataset(DataSettings(source=str(tmp_path)))


def test_too_many_classes_or_cells_are_refused(tmp_path):
    points, labels = np.random.default_rng(0).normal(size=(60_000, 2)), np.arange(60_000)
    samples.write_features(tmp_path, {"train": {"pre": points, "label": labels // 2}})
    refused_in_little_memory(lambda: jaxcl.probe(tmp_path), "30,000 classes.*25,000")
    refused_in_little_memory(lambda: jaxcl.audit(points, labels=labels // 10), "6,000 cells.*2,000")


def test_a_vast_view_is_refused():
    with pytest.raises(JaxclError, match=r"data\.image_size.*4096"):
        jaxcl.load_config({}, {"data.image_size": 50_000})


def test_running_out_of_device_memory_says_what_to_lower(tmp_path, tiny, monkeypatch):
    def greedy(*_):
        return jax.block_until_ready(jax.jit(lambda: jax.numpy.ones((2**25, 2**24)))())

    monkeypatch.setattr(loop, "build_step", lambda *_: greedy)
    with pytest.raises(JaxclError, match=r"training ran out of memory.*train\.batch_size"):
        jaxcl.pretrain({}, tmp_path, tiny | {"train.batch_size": 32})
    monkeypatch.undo()
    assert (jaxcl.pretrain({}, tmp_path, tiny) / "checkpoints" / "6").exists()


def test_a_pickle_is_never_opened(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    trap = np.array([Trap()], object)
    np.savez(tmp_path / "train.npz", image=trap)
    samples.write_features(tmp_path / "features", {"train": {"pre": trap}})
    for work in (
        lambda: load_dataset(DataSettings(source=str(tmp_path))),
        lambda: jaxcl.probe(tmp_path / "features"),
        lambda: jaxcl.audit(tmp_path / "train.npz"),
        lambda: jaxcl.audit(np.eye(2), labels=tmp_path / "features/train/pre.npy"),
    ):
        with pytest.raises(JaxclError, match="cannot read"):
            work()
    assert not (tmp_path / "sprung").exists()
