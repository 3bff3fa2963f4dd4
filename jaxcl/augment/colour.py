"""Colour changes, as torchvision defines them, on one image: (3, height, width) in [0, 1]."""

import jax
import jax.numpy as jnp

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)


def grey(image: jax.Array) -> jax.Array:
    return (0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2])[None]


def solarise(image: jax.Array) -> jax.Array:
    return jnp.minimum(image, 1 - image)


def shift_hue(image: jax.Array, turns: jax.Array) -> jax.Array:
    """Rotates the hue in HSV space, which keeps each pixel's largest and smallest channel."""
    red, green, blue = image
    high = jnp.maximum(jnp.maximum(red, green), blue)
    spread = high - jnp.minimum(jnp.minimum(red, green), blue)
    # The hue in sixths of a turn, times the spread, so that nothing is divided.
    hue = jnp.where(
        high == red,
        green - blue,
        jnp.where(high == green, blue - red + 2 * spread, red - green + 4 * spread),
    )
    hue += 6 * turns * spread
    primaries = jnp.array([0.0, 2.0, 4.0])[:, None, None]
    away = jnp.abs(hue[None] - primaries * spread[None])
    away = jnp.minimum(away, jnp.abs(6 * spread[None] - away))
    return high[None] - jnp.clip(away - spread[None], 0, spread[None])


def jitter(image: jax.Array, amounts: jax.Array, times: jax.Array) -> jax.Array:
    """Changes brightness, contrast, saturation and hue, in an order that may differ by image.

    Args:
      image: (3, height, width).
      amounts: (4,) three factors, where 1 changes nothing, and a hue shift in [-0.5, 0.5].
      times: (4,) distinct numbers; the change with the smallest comes first.
    """
    # Contrast alone needs the whole image's mean. What comes before it and after it is pointwise.
    image = _pointwise(image, amounts, times, times < times[CONTRAST])
    image = _blend(image, grey(image).mean(), amounts[CONTRAST])
    return _pointwise(image, amounts, times, times > times[CONTRAST])


def _pointwise(image: jax.Array, amounts: jax.Array, times: jax.Array, due: jax.Array) -> jax.Array:
    """Applies the changes that are `due`; the others run with neutral amounts."""

    def brighten(image: jax.Array, now: jax.Array) -> jax.Array:
        return jnp.minimum(1, image * jnp.where(due[BRIGHTNESS] & now, amounts[BRIGHTNESS], 1))

    def saturate(image: jax.Array, now: jax.Array) -> jax.Array:
        return _blend(image, grey(image), jnp.where(due[SATURATION] & now, amounts[SATURATION], 1))

    def brighten_and_saturate(image: jax.Array, now: jax.Array) -> jax.Array:
        brightness_first = times[BRIGHTNESS] < times[SATURATION]
        image = brighten(image, now[BRIGHTNESS] & brightness_first)
        image = saturate(image, now[SATURATION])
        return brighten(image, now[BRIGHTNESS] & ~brightness_first)

    image = brighten_and_saturate(image, times < times[HUE])
    image = shift_hue(image, jnp.where(due[HUE], amounts[HUE], 0))
    return brighten_and_saturate(image, times > times[HUE])


def _blend(image: jax.Array, other: jax.Array, factor: jax.Array) -> jax.Array:
    return jnp.clip(factor * image + (1 - factor) * other, 0, 1)
