"""Grey, 16-bit and many-band images, and the input spec that is resolved from them."""

import json

import jax
import numpy as np
import pytest
import tifffile
from PIL import Image

import jaxcl
from jaxcl.data import DataSettings, inputs, load_dataset
from tests import samples

RNG = np.random.default_rng(0)
LABELS = np.arange(48) % 2


def write_arrays(folder, images):
    folder.mkdir()
    for split in ("train", "test"):
        np.savez(folder / split, image=images, label=np.arange(len(images)) % 2)
    return str(folder)


def read(source, **settings):
    settings = DataSettings(source=str(source), image_size=8, **settings)
    train = load_dataset(settings).train
    return train.format, inputs.for_evaluation(train, settings)[np.arange(len(train))]


@pytest.mark.parametrize(
    ("bands", "dtype", "low", "high", "save"),
    [
        (1, "uint16", 0, 4095, lambda path, x: Image.fromarray(x[..., 0]).save(path, "PNG")),
        (1, "uint16", 0, 4095, lambda path, x: tifffile.imwrite(path, x[..., 0])),
        (1, "int16", -1000, 3000, lambda path, x: tifffile.imwrite(path, x[..., 0])),
        (3, "uint16", 0, 4095, lambda path, x: tifffile.imwrite(path, x, photometric="rgb")),
        (4, "uint8", 0, 255, lambda path, x: tifffile.imwrite(path, x, **CONTIGUOUS)),
        (4, "uint8", 0, 255, lambda path, x: tifffile.imwrite(path, x, **RGB_AND_INFRARED)),
        (13, "uint16", 0, 10000, lambda path, x: tifffile.imwrite(path, x, **CONTIGUOUS)),
        (
            6,
            "float32",
            0,
            7,
            lambda path, x: tifffile.imwrite(path, x.transpose(2, 0, 1), **PLANES),
        ),
    ],
)
def test_files_and_arrays_keep_every_band_and_level(tmp_path, bands, dtype, low, high, save):
    images = RNG.integers(low, high, (3, 8, 8, bands)).astype(dtype)
    images[0, 0, :2] = [[low], [high]]
    (files := tmp_path / "files").mkdir()
    for row, image in enumerate(images):
        save(files / f"{row}.tif", image)
    arrays = write_arrays(tmp_path / "last", images)
    first = write_arrays(tmp_path / "first", images.transpose(0, 3, 1, 2))
    for source in (files, arrays, first):
        pixels, found = read(source)
        assert (pixels.channels, pixels.pixel_range) == (max(bands, 3), (low, high))
        expected = np.broadcast_to((images.astype(float) - low) / (high - low), found.shape)
        np.testing.assert_allclose(found / 65535, expected, atol=1e-5)


CONTIGUOUS = {"photometric": "minisblack", "planarconfig": "contig"}
RGB_AND_INFRARED = {"photometric": "rgb", "extrasamples": [0], "compression": "lzw"}
PLANES = CONTIGUOUS | {"planarconfig": "separate"}


def test_a_range_clips_and_is_reused_only_for_its_own_type(tmp_path):
    images = RNG.integers(0, 4000, (4, 8, 8, 1), np.uint16)
    deep = write_arrays(tmp_path / "deep", images)
    _, found = read(deep, pixel_range=(1000, 3000), channels=1)
    np.testing.assert_allclose(found / 65535, np.clip((images - 1000.0) / 2000, 0, 1), atol=1e-5)
    stored = {"pixel_range": (0, 9000), "pixel_type": "uint16"}
    assert read(deep, **stored)[0].pixel_range == (0, 9000)
    assert read(write_arrays(tmp_path / "usual", samples.coloured(4)[0]), **stored)[0].is_rgb8


def test_one_channel_is_pillows_grey(tmp_path):
    images = samples.write_images(tmp_path, ["a.png", "b.png"])
    _, found = read(tmp_path, channels=1, pixel_range=(0, 255))
    expected = [Image.fromarray(image).convert("L") for image in images]
    np.testing.assert_allclose(found[..., 0] / 257, expected, atol=0.51)


def test_bands_that_do_not_fit_are_refused(tmp_path, tiny):
    source = write_arrays(tmp_path / "data", RNG.integers(0, 999, (48, 8, 8, 5), np.uint16))
    for settings, message in (
        ({"data.channels": 3}, "has 5 bands, and data.channels is 3"),
        ({"model.pixel_mean": "0.5,0.5,0.5"}, "has 3 values, and the images 5 channels"),
        ({"data.pixel_range": "9,1"}, "data.pixel_range cannot be"),
    ):
        with pytest.raises(jaxcl.JaxclError, match=message):
            jaxcl.pretrain({}, tmp_path / "run", tiny | settings | {"data.source": source})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("bands", "settings"), [(1, {"data.channels": 1}), (5, {})])
def test_a_class_that_8_bits_would_lose_reaches_the_features(tmp_path, tiny, bands, settings):
    images = np.random.default_rng(0).integers(21_796, 21_806, (48, 8, 8, bands), np.uint16)
    # All of it is level 85 of 255. The top is a third of 65,535, so scaling rounds nothing.
    images[..., -1] += 40 * LABELS[:, None, None].astype(np.uint16)
    settings = tiny | settings | {"data.source": write_arrays(tmp_path / "data", images)}
    settings |= {"views.jitter_probability": 0, "views.grey_probability": 0}
    results = jaxcl.run({}, run := tmp_path / "run", settings)
    assert results["layers"]["pre"]["linear"]["top1"] > 0.8
    stored = json.loads((run / "config.json").read_text())
    assert (stored["data"]["channels"], stored["data"]["pixel_range"]) == (bands, [0, images.max()])
    mean = images.mean((0, 1, 2)) / images.max()
    np.testing.assert_allclose(stored["model"]["pixel_mean"], mean, atol=1e-4)
    assert jaxcl.run({}, run, settings) == results

    features = np.load(run / "features/test/pre.npy")[:4]
    weights, function = jaxcl.export(run, tmp_path / "encoder.safetensors")
    for model in (run, weights):
        np.testing.assert_allclose(jaxcl.load(model)(images[:4]), features, atol=1e-5)
    exported = jax.export.deserialize(bytearray(function.read_bytes()))
    np.testing.assert_allclose(exported.call(images[:4].astype("f")), features, atol=2e-3)


def test_a_run_of_version_1_keeps_its_8_bit_reading(tmp_path, tiny):
    """The release divided such an array by 65,535 and composited a fourth band as alpha."""
    images = RNG.integers(0, 65535, (48, 8, 8, 4), np.uint16)
    settings = tiny | {"data.source": write_arrays(tmp_path / "data", images)}
    as_released = {"data.channels": 3, "data.pixel_type": "uint8"}
    colour, alpha = np.split(np.rint(images / 257), [3], axis=3)
    found = read(settings["data.source"], channels=3, pixel_type="uint8")[1]
    np.testing.assert_allclose(found, colour * alpha / 255 + 255 - alpha, atol=1.5)

    run = jaxcl.pretrain({}, tmp_path / "run", settings | as_released)
    record = json.loads((run / "run.json").read_text()) | {"format_version": 1}
    for key in ("channels", "pixel_type", "pixel_range"):
        del record["config"]["data"][key]
    del record["inferred"]
    (run / "run.json").write_text(json.dumps(record))
    for _ in range(2):  # The second time, the record is of version 2.
        jaxcl.pretrain({}, run, settings)
    assert json.loads((run / "config.json").read_text())["data"]["channels"] == 3
