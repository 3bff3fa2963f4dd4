"""Colour changes, as torchvision defines them, on one image: (channels, height, width) in [0, 1].

Unless there are three channels, grey is their mean and there is no hue.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
NO_JITTER = (1.0, 1.0, 1.0, 0.0)

# Kept apart, the channels go through many changes in one pass over memory.
type Planes = Sequence[jax.Array] | jax.Array


def grey(image: Planes) -> jax.Array:
    """Gives (height, width)."""
    if len(image) == 3:
        return 0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2]
    return sum(image[1:], image[0]) / len(image)


def solarise(image: jax.Array) -> jax.Array:
    return jnp.minimum(image, 1 - image)


def shift_hue(image: Planes, turns: jax.Array) -> Planes:
    """Rotates the hue in HSV space, which keeps each pixel's largest and smallest channel."""
    if len(image) != 3:
        return image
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

    def channel(primary: int) -> jax.Array:
        away = jnp.abs(hue - primary * spread)
        away = jnp.minimum(away, jnp.abs(6 * spread - away))
        return high - jnp.clip(away - spread, 0, spread)

    return [channel(primary) for primary in (0, 2, 4)]


def jitter(image: jax.Array, amounts: jax.Array, times: jax.Array) -> Planes:
    """Changes brightness, contrast, saturation and hue, in an order that may differ by image.

    Args:
      image: (channels, height, width), in the type in which to keep it between passes.
      amounts: (4,) three factors, where 1 changes nothing, and a hue shift in [-0.5, 0.5].
      times: (4,) distinct numbers. The change with the least comes first.
    """
    return jax.lax.platform_dependent(image, amounts, times, cpu=_in_turn, default=_in_two_passes)


def _in_turn(image: jax.Array, amounts: jax.Array, times: jax.Array) -> Planes:
    """On the CPU, an image stays in the cache, and short loops are quickest."""

    def change(image: jax.Array, kind: jax.Array) -> tuple[jax.Array, None]:
        # All but hue are blends: with black, with the mean grey, or with each pixel's grey.
        amount, greys = amounts[kind], grey(image)[None]
        other = (kind == CONTRAST) * greys.mean() + (kind == SATURATION) * greys
        (blend,) = _blend([image], other, amount)
        return jnp.where(kind == HUE, jnp.asarray(shift_hue(image, amount)), blend), None

    return list(jax.lax.scan(change, image.astype("f"), jnp.argsort(times))[0])


def _in_two_passes(image: jax.Array, amounts: jax.Array, times: jax.Array) -> Planes:
    """Only contrast needs the whole image, so one pass comes before it and one goes from it on."""
    is_early, nothing = times < times[CONTRAST], jnp.array(NO_JITTER)
    planes = _pixelwise(list(image.astype("f")), jnp.where(is_early, amounts, nothing), times)
    mean = grey(planes).mean()
    planes = jax.lax.optimization_barrier([plane.astype(image.dtype) for plane in planes])
    planes = _blend([plane.astype("f") for plane in planes], mean, amounts[CONTRAST])
    return _pixelwise(planes, jnp.where(is_early, nothing, amounts), times)


def _pixelwise(planes: Planes, amounts: jax.Array, times: jax.Array) -> Planes:
    """Every order of brightness, saturation and hue lies within B, S, B, H, B, S, B."""

    def blends(planes: Planes, applies: jax.Array) -> Planes:
        factors, is_late = jnp.where(applies, amounts, 1), times[BRIGHTNESS] > times[SATURATION]
        planes = _blend(planes, 0, jnp.where(is_late, 1, factors[BRIGHTNESS]))
        planes = _blend(planes, grey(planes), factors[SATURATION])
        return _blend(planes, 0, jnp.where(is_late, factors[BRIGHTNESS], 1))

    planes = blends(planes, times < times[HUE])
    return blends(shift_hue(planes, amounts[HUE]), times > times[HUE])


def _blend(planes: Planes, other: jax.Array | float, factor: jax.Array) -> Planes:
    return [jnp.clip(factor * plane + (1 - factor) * other, 0, 1) for plane in planes]
