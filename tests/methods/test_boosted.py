import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from sklearn.datasets import load_sample_image

from jaxcl.augment.randaugment import OPERATIONS, operate, random_operation
from jaxcl.methods import Batch, Weights
from jaxcl.methods.boosted import Boosted

PHOTO = Image.fromarray(load_sample_image("flower.jpg")[100:292:6, 200:392:6] // 2 + 20)


def affine(*matrix):
    return PHOTO.transform(PHOTO.size, Image.Transform.AFFINE, matrix)


PILLOW = {  # At an amount of 0.6.
    "identity": PHOTO,
    "shear_x": affine(1, 0.18, -0.18 * 16, 0, 1, 0),
    "shear_y": affine(1, 0, 0, 0.18, 1, -0.18 * 16),
    "translate_x": affine(1, 0, -9, 0, 1, 0),
    "translate_y": affine(1, 0, 0, 0, 1, -9),
    "rotate": PHOTO.rotate(18),
    "brightness": ImageEnhance.Brightness(PHOTO).enhance(1.54),
    "colour": ImageEnhance.Color(PHOTO).enhance(1.54),
    "contrast": ImageEnhance.Contrast(PHOTO).enhance(1.54),
    "sharpness": ImageEnhance.Sharpness(PHOTO).enhance(1.54),
    "posterise": ImageOps.posterize(PHOTO, 6),
    "solarise": ImageOps.solarize(PHOTO, 102),
    "autocontrast": ImageOps.autocontrast(PHOTO),
    "equalise": ImageOps.equalize(PHOTO),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_equals_pillows(name):
    image = np.moveaxis(np.asarray(PHOTO), 2, 0) / np.float32(255)
    found = 255 * np.moveaxis(jax.jit(operate)(image, OPERATIONS.index(name), 0.6), 0, 2)
    assert np.mean(np.abs(found - np.asarray(PILLOW[name])) > 1.6) < 0.01


def test_a_view_changes_with_the_probability_given():
    view = np.asarray(PHOTO)[:8, :8] / np.float32(255)
    keys = jax.random.split(jax.random.key(0), 600)
    change = jax.jit(jax.vmap(random_operation, (None, 0, None, None)))
    for probability in (0.0, 0.5):
        changed = (
            np.abs(np.asarray(change(view, keys, probability, 1.0)) - view).max((1, 2, 3)) > 1e-6
        )
        assert changed.mean() == pytest.approx(probability * 13 / 14, abs=0.05)


def test_running_losses_and_boosts_follow_the_formulas():
    method = Boosted(name="boosted")
    extra = method.init(None, None, 5)
    assert not extra["boosts"].any()
    for rows, losses in (([0, 1, 2], [1.0, 2.0, 6.0]), ([3, 0], [3.0, 11.0])):
        batch = Batch([], None, jnp.array(rows), None, None)
        extra["losses"] = method._remember(extra["losses"], jnp.array(losses), batch)
    running = np.array([0.97 + 0.03 * 11, 2, 6, 3])
    excess = running - running.mean()
    boosts = method.after_epoch(Weights({}, {}, extra))["boosts"]
    np.testing.assert_allclose(boosts, [*(0.5 + excess / np.abs(excess).max() / 2), 0], atol=1e-6)
