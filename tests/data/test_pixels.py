import io

import numpy as np
import pytest
from PIL import ExifTags, Image
from sklearn.datasets import load_sample_image

from jaxcl.data import DataSettings, load_dataset
from jaxcl.data.decoding import decode
from jaxcl.data.decoding.pixel_format import PixelFormat
from jaxcl.data.decoding.pixels import Pixels
from tests import samples

PHOTO = Image.fromarray(load_sample_image("china.jpg"))
SMALL = PHOTO.resize((48, 32))
GREY = SMALL.convert("L")
T = Image.Transpose


def encoded(image, kind, **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def error(content, expected):
    assert decode.inspect(content)[1] == (32, 48)
    found = decode.frame(content, (32, 48), "whole", PixelFormat())
    return np.abs(found.astype(int) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize(
    ("image", "kind", "expected", "tolerance"),
    [
        *[(SMALL, kind, SMALL, 0) for kind in ("PNG", "BMP", "TIFF", "PPM")],
        *[(SMALL, kind, SMALL, 8) for kind in ("JPEG", "WEBP", "GIF")],
        (SMALL.convert("CMYK"), "JPEG", SMALL, 8),
        (SMALL.convert("RGBA"), "PNG", SMALL, 0),
        (SMALL.quantize(), "PNG", SMALL, 4),
        (GREY, "PNG", GREY, 0),
        (GREY.convert("LA"), "PNG", GREY, 0),
        (GREY.convert("1"), "PNG", GREY.convert("1"), 0),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "PNG", GREY, 0),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "TIFF", GREY, 0),
        (Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF", GREY, 0),
        (Image.new("RGBA", (48, 32), (9, 9, 9, 0)), "PNG", Image.new("RGB", (48, 32), "white"), 0),
    ],
)
def test_every_colour_mode_and_depth_gives_the_picture(image, kind, expected, tolerance):
    assert error(encoded(image, kind), expected) <= tolerance


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "as_stored"),
    {
        2: T.FLIP_LEFT_RIGHT,
        3: T.ROTATE_180,
        5: T.TRANSPOSE,
        6: T.ROTATE_90,
        8: T.ROTATE_270,
    }.items(),
)
def test_a_cameras_orientation_is_followed(kind, orientation, as_stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert error(encoded(SMALL.transpose(as_stored), kind, exif=exif), SMALL) < 8


@pytest.mark.parametrize(("kind", "tolerance"), [("PNG", 1.5), ("JPEG", 4)])
def test_large_images_are_evaluated_by_short_side_resize_and_centre_crop(kind, tolerance):
    photo = PHOTO.crop((0, 0, 640, 400))
    expected = photo.resize((128, 80), Image.Resampling.BILINEAR).crop((29, 5, 99, 75))
    found = decode.frame(encoded(photo, kind), (70, 70), "centre", PixelFormat())
    assert np.abs(found.astype(int) - np.asarray(expected)).mean() < tolerance


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Gives 20 files' pictures, a function that reads them, and the list of decodings."""
    images = samples.write_images(tmp_path / "data", [f"{n:02}.png" for n in range(20)], size=16)
    decoded, frame = [], decode.frame
    monkeypatch.setattr(decode, "frame", lambda *a: decoded.append(1) or frame(*a))

    def read(rows, image_size=16, **changes):
        places = {"source": str(tmp_path / "data"), "cache_dir": str(tmp_path / "cache")}
        settings = DataSettings(image_size=image_size, workers=3, **places, **changes)
        return Pixels.for_training(load_dataset(settings).train, settings)[rows]

    return images, read, decoded


def test_later_runs_skip_decoding_and_a_damaged_slot_is_decoded_again(files, tmp_path):
    images, read, decoded = files
    rows = np.random.default_rng(0).permutation(20).reshape(2, 10)
    for _ in range(2):
        np.testing.assert_array_equal(read(rows), images[rows])
        assert len(decoded) == 20
    with next((tmp_path / "cache").iterdir()).open("r+b") as file:
        file.seek(1000)
        file.write(b"damage")
    np.testing.assert_array_equal(read(rows), images[rows])
    assert len(decoded) == 21


def test_without_room_images_stream_uncached(files, tmp_path, capsys):
    images, read, _ = files
    np.testing.assert_array_equal(read(np.arange(20), cache_gib=1e-6), images)
    assert not list((tmp_path / "cache").iterdir())
    assert "Not keeping decoded images" in capsys.readouterr().err


def test_the_budget_drops_the_oldest_set_and_no_other_file(files, tmp_path):
    _, read, _ = files
    read(np.arange(20))
    (tmp_path / "cache" / "notes.txt").write_text("mine")
    read(np.arange(20), image_size=7, cache_gib=20_000 / 2**30)
    assert sorted(p.stat().st_size for p in (tmp_path / "cache").iterdir()) == [4, 20 * (300 + 4)]
