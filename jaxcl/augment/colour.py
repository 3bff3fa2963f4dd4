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


def jitter(image: jax.Array, amounts: jax.Array, order: jax.Array) -> jax.Array:
    """Changes brightness, contrast, saturation and hue, in an order that may differ by image.

    Args:
      image: (3, height, width).
      amounts: (4,) three factors, where 1 changes nothing, and a hue shift in [-0.5, 0.5].
      order: (4,) a permutation of BRIGHTNESS, CONTRAST, SATURATION and HUE.
    """

    def change(image: jax.Array, kind: jax.Array) -> tuple[jax.Array, None]:
        # All but hue are blends: with black, with the mean grey, or with each pixel's grey.
        amount, greys = amounts[kind], grey(image)
        other = (kind == CONTRAST) * greys.mean() + (kind == SATURATION) * greys
        blend = jnp.clip(amount * image + (1 - amount) * other, 0, 1)
        return jnp.where(kind == HUE, shift_hue(image, amount), blend), None

    return jax.lax.scan(change, image, order)[0]
