import colorsys
import itertools

import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from scipy import ndimage
from sklearn.datasets import load_sample_image

from jaxcl.augment import ViewSettings, colour, geometry, make_views, row_keys

PHOTO = Image.fromarray(load_sample_image("flower.jpg")).resize((60, 40))
NOTHING = ViewSettings(
    crop_area=(1, 1),
    crop_ratio=(1, 1),
    flip_probability=0,
    jitter_probability=0,
    grey_probability=0,
)
jitter = jax.jit(colour.jitter)


def planes(image):
    return np.asarray(image.convert("RGB"), np.float32).transpose(2, 0, 1) / 255


def levels_apart(ours, image):
    return np.abs(np.array(ours) - planes(image)) * 255


def views_of(image, settings, count=400, size=None, aspect=None):
    images = np.repeat(np.asarray(image)[None], count, axis=0)
    aspects = None if aspect is None else np.full(count, aspect)
    function = jax.jit(make_views, static_argnums=(2, 3))
    keys = row_keys(0, 0, np.arange(count))
    return np.asarray(function(images, keys, settings, size or images.shape[1], aspects))


@pytest.mark.parametrize("box", [(0, 0, 60, 40), (7.5, 3, 31, 22.25), (50, 30, 60, 40)])
@pytest.mark.parametrize("flip", [False, True])
def test_crop_resize_and_flip_equal_pillows(box, flip):
    left, top, right, bottom = box
    shares = np.array([top / 40, left / 60, (bottom - top) / 40, (right - left) / 60])
    expected = PHOTO.resize((16, 16), Image.Resampling.BILINEAR, box=box)
    expected = ImageOps.mirror(expected) if flip else expected
    assert (
        levels_apart(geometry.resized_crop(planes(PHOTO), shares, flip, 16), expected).max() < 1.1
    )


@pytest.mark.parametrize("kind", ["Brightness", "Contrast", "Color"])
@pytest.mark.parametrize("factor", [0.3, 1.7])
def test_brightness_contrast_and_saturation_equal_pillows(kind, factor):
    amounts = np.array([1, 1, 1, 0], np.float32)
    amounts[["Brightness", "Contrast", "Color"].index(kind)] = factor
    expected = getattr(ImageEnhance, kind)(PHOTO).enhance(factor)
    assert levels_apart(jitter(planes(PHOTO), amounts, np.arange(4)), expected).max() < 1.5


@pytest.mark.parametrize("turns", [-0.5, -0.13, 0, 0.07, 0.33, 0.5])
def test_hue_is_a_rotation_in_hsv(turns):
    pixels = np.random.default_rng(0).integers(0, 6, (300, 3)) / 5  # With ties and greys.
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in pixels]
    expected = [colorsys.hsv_to_rgb((h + turns) % 1, s, v) for h, s, v in hsv]
    found = colour.shift_hue(pixels.T[:, None].astype(np.float32), turns)
    np.testing.assert_allclose(np.array(found)[:, 0].T, expected, atol=1e-5)


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_the_accelerators_jitter_equals_the_cpus_in_every_order(channels):
    image = np.random.default_rng(0).random((channels, 6, 7), np.float32)
    amounts = jax.numpy.array([1.6, 0.6, 1.7, -0.17])
    orders = np.array(list(itertools.permutations(range(4))))
    forms = colour._in_two_passes, colour._in_turn
    found, expected = (jax.vmap(form, (None, None, 0))(image, amounts, orders) for form in forms)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_views_in_half_precision_are_within_a_level_or_two():
    images, keys = np.repeat(np.asarray(PHOTO)[None], 64, 0), row_keys(0, 0, np.arange(64))
    make = jax.jit(make_views, static_argnums=(2, 3, 5))
    exact, half = (
        make(images, keys, ViewSettings(blur_probability=0.5), 16, None, precision)
        for precision in ("float32", "bfloat16")
    )
    assert 0 < 255 * np.abs(half - exact).mean() < 0.5
    assert 255 * np.abs(half - exact).max() < 5
    assert 255 * abs(np.mean(half - exact)) < 0.25


def test_grey_and_solarise_equal_pillows():
    assert levels_apart(colour.grey(planes(PHOTO)), ImageOps.grayscale(PHOTO)).max() < 0.51
    assert levels_apart(colour.solarise(planes(PHOTO)), ImageOps.solarize(PHOTO)).max() < 0.01


@pytest.mark.parametrize("sigma", [0.1, 0.7, 2.0])
def test_blur_equals_scipys_and_is_as_strong_as_pillows(sigma):
    found = geometry.gaussian_blur(planes(PHOTO), sigma)
    exact = ndimage.gaussian_filter(planes(PHOTO), (0, sigma, sigma), mode="mirror", truncate=6)
    np.testing.assert_allclose(found, exact, atol=1e-5)
    # Pillow approximates the bell with boxes.
    assert levels_apart(found, PHOTO.filter(ImageFilter.GaussianBlur(sigma))).mean() < 1


def test_a_view_with_everything_off_is_the_image():
    square = PHOTO.resize((12, 12))
    np.testing.assert_allclose(views_of(square, NOTHING, 2)[1], np.asarray(square) / 255, atol=1e-6)


@pytest.mark.parametrize("name", ["flip", "jitter", "grey", "blur", "solarise"])
def test_each_change_is_drawn_for_each_example_at_its_probability(name):
    square = PHOTO.resize((12, 12))
    settings = NOTHING.replace(blur_sigma=(1, 2), **{f"{name}_probability": 0.3})
    changed = np.abs(views_of(square, settings) - np.asarray(square) / 255).max((1, 2, 3)) > 1e-4
    assert changed.mean() == pytest.approx(0.3, abs=0.07)


def draw_boxes(aspect, area=(0.08, 1), count=4000):
    uniform = np.random.default_rng(0).random((count, 22), np.float32)
    return np.asarray(
        jax.vmap(lambda u: geometry.draw_crop(u, aspect, area, (3 / 4, 4 / 3)))(uniform)
    )


@pytest.mark.parametrize("aspect", [1.0, 2.0, 0.4])
def test_crops_of_any_photo_keep_their_true_shape_and_cover_all_of_it(aspect):
    top, left, height, width = draw_boxes(aspect).T
    assert min(top.min(), left.min()) >= 0
    assert max((top + height).max(), (left + width).max()) <= 1 + 1e-6
    assert max(top.min(), left.min(), 1 - (top + height).max(), 1 - (left + width).max()) < 0.01
    assert (np.abs(np.log(aspect * width / height)) <= np.log(4 / 3) + 1e-5).all()
    assert (height * width).min() >= 0.08 - 1e-6


def test_views_are_in_range_and_depend_only_on_their_own_key():
    settings = ViewSettings(brightness=1.5, blur_probability=0.5, solarise_probability=0.2)
    many, few = views_of(PHOTO, settings, 64, 16), views_of(PHOTO, settings, 3, 16)
    assert many.shape == (64, 16, 16, 3)
    assert -1e-6 <= many.min() < many.max() <= 1 + 1e-6
    np.testing.assert_allclose(many[:3], few, atol=1e-5)
    assert len(np.unique(many.mean((1, 2, 3)))) > 55


@pytest.mark.torch
def test_jitter_in_every_order_equals_torchvisions():
    import torch
    from torchvision.transforms.v2 import functional as tv

    changes = [tv.adjust_brightness, tv.adjust_contrast, tv.adjust_saturation, tv.adjust_hue]
    amounts = np.array([1.6, 0.6, 1.7, -0.17], np.float32)
    for order in itertools.permutations(range(4)):
        expected = torch.tensor(planes(PHOTO))
        for kind in order:
            expected = changes[kind](expected, float(amounts[kind]))
        np.testing.assert_allclose(
            jitter(planes(PHOTO), amounts, np.argsort(order)), expected, atol=1e-3
        )


@pytest.mark.torch
@pytest.mark.parametrize("aspect", [1.0, 1.5])
def test_crop_boxes_are_distributed_as_torchvisions(aspect):
    import torch
    from scipy.stats import ks_2samp
    from torchvision.transforms import RandomResizedCrop

    torch.manual_seed(0)
    image, width = torch.empty(1, 1000, int(1000 * aspect)), 1000 * aspect
    boxes = [RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(4000)]
    theirs = np.array(boxes) / [1000, width, 1000, width]
    assert ks_2samp(draw_boxes(aspect), theirs).statistic.max() < 0.04
