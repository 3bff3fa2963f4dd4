"""The recipe for a view, and the random draws that make one."""

import functools
from collections.abc import Callable
from typing import Annotated

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from pydantic import AfterValidator, Field

from jaxcl.augment import colour, geometry
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.parts import find_part
from jaxcl.runtime.precision import Precision
from jaxcl.runtime.settings import TRACED, Items, NonNegative, Probability, Range, Settings

_NO_BLUR = 1e-3


def _at_most_one(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[1] > 1:
        raise ValueError("give shares of the picture, up to 1")
    return bounds


class ViewSettings(Settings):
    crop_area: Annotated[Range, AfterValidator(_at_most_one)] = (0.08, 1.0)
    crop_ratio: Range = (3 / 4, 4 / 3)
    flip_probability: Probability = 0.5
    jitter_probability: Probability = 0.8
    brightness: Annotated[NonNegative, TRACED] = 0.4
    contrast: Annotated[NonNegative, TRACED] = 0.4
    saturation: Annotated[NonNegative, TRACED] = 0.4
    hue: Annotated[float, Field(ge=0, le=0.5), TRACED] = 0.1
    grey_probability: Probability = 0.2
    blur_probability: Probability = 0.0
    blur_sigma: Range = (0.1, 2.0)
    solarise_probability: Probability = 0.0
    extra: Items[str] = ()  # Users' functions of a view and a key, as `file.py:name`.


def to_unit_range(images: jax.Array) -> jax.Array:
    """Turns stored pixels, uint8 or uint16, into float32 in [0, 1]."""
    return images.astype(jnp.float32) / jnp.iinfo(images.dtype).max


def row_keys(seed: chex.Numeric, step: chex.Numeric, places: ArrayLike) -> jax.Array:
    """Gives a key for each place in the global batch, whichever device holds it."""
    key = jax.random.fold_in(jax.random.key(seed), step)
    return jax.vmap(functools.partial(jax.random.fold_in, key))(places)


def make_views(
    images: jax.Array,
    keys: jax.Array,
    settings: ViewSettings,
    size: int,
    aspects: jax.Array | None = None,
    precision: Precision = "float32",
) -> jax.Array:
    """Makes one random view of each image.

    Args:
      images: uint8 or uint16 (N, H, W, C).
      keys: (N,) one random key an image.
      settings: the recipe.
      size: the side of a view.
      aspects: (N,) each picture's true width over its height, if `images` are squashed.
      precision: the type in which a view is kept between operations.

    Returns:
      float32 (N, size, size, C) in [0, 1].
    """
    chex.assert_shape(images, (len(keys), None, None, None))
    if images.dtype == jnp.uint16:  # Half precision would lose the extra depth.
        precision = "float32"
    else:
        chex.assert_type(images, jnp.uint8)
    if aspects is None:
        aspects = jnp.full(len(images), images.shape[2] / images.shape[1])
    view = functools.partial(_make_view, settings=settings, size=size, dtype=precision)
    return jax.vmap(view)(images, keys, aspects)


def _make_view(
    image: jax.Array,
    key: jax.Array,
    aspect: jax.Array,
    settings: ViewSettings,
    size: int,
    dtype: Precision,
) -> jax.Array:
    draws = jax.random.uniform(key, (16 + 2 * geometry.CROP_ATTEMPTS,))
    coins, amounts, times, sigma, crop = jnp.split(draws, [5, 9, 13, 14])
    flip, jitter, grey, blur, solarise = coins

    box = geometry.draw_crop(crop, aspect, settings.crop_area, settings.crop_ratio)
    view = to_unit_range(image.transpose(2, 0, 1)).astype(dtype)
    view = geometry.resized_crop(view, box, flip < settings.flip_probability, size)
    planes: colour.Planes = list(view.astype("f"))
    if settings.jitter_probability:
        amounts = _jitter_amounts(amounts, jitter < settings.jitter_probability, settings)
        planes = colour.jitter(view, amounts, times)
    if settings.grey_probability:
        greys = colour.grey(planes)
        planes = [jnp.where(grey < settings.grey_probability, greys, plane) for plane in planes]
    view = jnp.stack(planes).astype(dtype)
    if settings.blur_probability:
        low, high = settings.blur_sigma
        sigma = jnp.where(blur < settings.blur_probability, low + (high - low) * sigma[0], _NO_BLUR)
        view = geometry.gaussian_blur(view, sigma)
    if settings.solarise_probability:
        view = jnp.where(solarise < settings.solarise_probability, colour.solarise(view), view)
    return _apply_extras(view.transpose(1, 2, 0).astype("f"), key, settings)


def _apply_extras(view: jax.Array, key: jax.Array, settings: ViewSettings) -> jax.Array:
    for number, name in enumerate(settings.extra, 2):  # The overlay's coin takes 1.
        operation: Callable[..., jax.Array] = find_part("views.extra", name, {})
        shape, view = view.shape, operation(view, jax.random.fold_in(key, number))
        if (found := getattr(view, "shape", view)) != shape:
            raise JaxclError(f"views.extra {name!r} must keep a view's shape, {shape}: got {found}")
    return view.astype("f")


def _jitter_amounts(uniform: jax.Array, applies: jax.Array, settings: ViewSettings) -> jax.Array:
    neutral = jnp.array(colour.NO_JITTER)
    margin = jnp.array([settings.brightness, settings.contrast, settings.saturation, settings.hue])
    low = jnp.maximum(neutral - margin, jnp.array([0.0, 0.0, 0.0, -0.5]))
    return jnp.where(applies, low + (neutral + margin - low) * uniform, neutral)
