"""The ResNet stem's 3 × 3 max-pooling, with a stride of 2."""

import functools
import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp


def max_pool(x: jax.Array) -> jax.Array:
    return nn.max_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1)))


def indexed_max_pool(x: jax.Array) -> jax.Array:
    """Equals `max_pool`. Its gradient keeps one byte a window, and needs no scatter."""
    return _indexed(x, x.shape[1:3])


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _indexed(x: jax.Array, sides: tuple[int, int]) -> jax.Array:
    return max_pool(x)


def _pool_and_index(x: jax.Array, sides: tuple[int, int]) -> tuple[jax.Array, jax.Array]:
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=-jnp.inf)
    places = itertools.product(range(3), repeat=2)
    largest, *others = (x[:, i : i + sides[0] : 2, j : j + sides[1] : 2] for i, j in places)
    winner = jnp.zeros(largest.shape, jnp.int8)
    for place, tap in enumerate(others, 1):
        winner, largest = jnp.where(tap > largest, place, winner), jnp.maximum(tap, largest)
    return jax.lax.optimization_barrier((largest, winner))


def _unpool(sides: tuple[int, int], winner: jax.Array, g: jax.Array) -> tuple[jax.Array]:
    """Each 2 × 2 square of pixels lies in four windows, and takes the gradients that it won."""
    count, height, width, channels = g.shape
    shape = (count, height, 2, width, 2, channels)
    row, column = (jax.lax.broadcasted_iota(jnp.int8, shape, axis) for axis in (2, 4))
    total = jnp.zeros(shape, g.dtype)
    for down, right in itertools.product(range(2), repeat=2):
        moves = [(0, 0, 0), (-down, down, 0), (-right, right, 0), (0, 0, 0)]
        won, share = (
            jax.lax.pad(array, jnp.zeros((), array.dtype), moves)[:, :, None, :, None]
            for array in (winner, g)
        )
        i, j = row + 1 - 2 * down, column + 1 - 2 * right  # The pixel's place in that window.
        total += jnp.where((i >= 0) & (j >= 0) & (won == 3 * i + j), share, 0)
    return (total.reshape(count, 2 * height, 2 * width, channels)[:, : sides[0], : sides[1]],)


_indexed.defvjp(_pool_and_index, _unpool)
