"""Crop, resize, flip and blur. Each is linear along each axis, so two matrix products do it.

Functions take one image, (3, height, width); `jax.vmap` makes the products batched.
"""

import jax
import jax.numpy as jnp

CROP_ATTEMPTS = 10


def draw_crop(
    uniform: jax.Array, aspect: jax.Array, area: tuple[float, float], ratio: tuple[float, float]
) -> jax.Array:
    """Draws a box as Inception's crop does: (top, left, height, width), as shares of the picture.

    Args:
      uniform: (2 * CROP_ATTEMPTS + 2,) numbers in [0, 1).
      aspect: the picture's width over its height, before any squashing.
      area: bounds of the box's share of the picture.
      ratio: bounds of the box's width over its height.
    """
    area_draws, ratio_draws = uniform[2:].reshape(2, CROP_ATTEMPTS)
    areas = area[0] + (area[1] - area[0]) * area_draws
    stretches = ratio[0] * (ratio[1] / ratio[0]) ** ratio_draws / aspect
    sides = jnp.sqrt(jnp.stack([areas / stretches, areas * stretches], axis=1))
    fits = (sides <= 1).all(axis=1)
    # If no attempt fits, take the largest central box of an allowed ratio.
    stretch = jnp.clip(aspect, *ratio) / aspect
    largest = jnp.minimum(1, jnp.stack([1 / stretch, stretch]))
    size = jnp.where(fits.any(), sides[fits.argmax()], largest)
    corner = jnp.where(fits.any(), uniform[:2], 0.5) * (1 - size)
    return jnp.concatenate([corner, size])


def resized_crop(image: jax.Array, box: jax.Array, flip: jax.Array, size: int) -> jax.Array:
    """Resamples `box` to size × size with Pillow's antialiased bilinear filter."""
    top, left, height, width = box
    rows = _resampling(top, height, image.shape[1], size)
    # A flip is a box read from its right edge.
    start, extent = jnp.where(flip, left + width, left), jnp.where(flip, -width, width)
    return _transform(image, rows, _resampling(start, extent, image.shape[2], size))


def gaussian_blur(image: jax.Array, sigma: jax.Array) -> jax.Array:
    """Blurs by `sigma` pixels, reflecting at the edges. A tiny sigma changes nothing."""
    return _transform(image, _gaussian(sigma, image.shape[1]), _gaussian(sigma, image.shape[2]))


def _transform(image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    return jnp.einsum(
        "chw,yh,xw->cyx", image, rows.astype(image.dtype), columns.astype(image.dtype)
    )


def _resampling(start: jax.Array, extent: jax.Array, source: int, target: int) -> jax.Array:
    stride = extent * source / target
    centres = start * source + (jnp.arange(target) + 0.5) * stride
    distances = jnp.abs(jnp.arange(source)[None] + 0.5 - centres[:, None])
    weights = jnp.maximum(0, 1 - distances / jnp.maximum(1, jnp.abs(stride)))
    return weights / weights.sum(axis=1, keepdims=True)


def _gaussian(sigma: jax.Array, size: int) -> jax.Array:
    def bell(distances: jax.Array) -> jax.Array:
        # Cut off where the tail is below rounding; subnormal weights would slow the product.
        return jnp.where(
            jnp.abs(distances) < 6 * sigma, jnp.exp(-0.5 * (distances / sigma) ** 2), 0
        )

    source, target = jnp.arange(size)[None], jnp.arange(size)[:, None]
    # Each pixel but the two on the edge also stands at its mirror image beyond the nearer edge.
    mirrored = jnp.minimum(source + target, 2 * (size - 1) - source - target)
    weights = bell(source - target) + jnp.where(source % max(size - 1, 1), bell(mirrored), 0)
    return weights / weights.sum(axis=1, keepdims=True)
