"""Operations on a batch that may be spread over a named axis of devices."""

import chex
import jax
import jax.numpy as jnp
from jax import lax


def at_least_float32(z: jax.Array) -> jax.Array:
    return jnp.asarray(z, jnp.promote_types(jnp.result_type(z), jnp.float32))


def check_pair(z1: jax.Array, z2: jax.Array) -> None:
    chex.assert_rank([z1, z2], 2)
    chex.assert_equal_shape([z1, z2])


def check_several(z: jax.Array, axis_name: str | None) -> int:
    """Gives the size of the global batch, for a loss that compares its examples."""
    if (count := global_size(len(z), axis_name)) < 2:
        raise ValueError(f"this loss needs at least 2 examples, got {count}")
    return count


def l2_normalize(z: jax.Array) -> jax.Array:
    """Scales each row to length 1. A zero row stays zero, and has a finite gradient."""
    z = at_least_float32(z)
    squares = jnp.sum(z * z, axis=-1, keepdims=True)
    return z * lax.rsqrt(jnp.where(squares > 1e-24, squares, 1))


def matmul_f32(left: jax.Array, right: jax.Array) -> jax.Array:
    """Multiplies in true float32, which GPUs and TPUs do only when asked."""
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def gather(x: jax.Array, axis_name: str | None) -> jax.Array:
    return x if axis_name is None else lax.all_gather(x, axis_name, tiled=True)


def psum(x: jax.Array, axis_name: str | None) -> jax.Array:
    return x if axis_name is None else lax.psum(x, axis_name)


def global_size(rows: int, axis_name: str | None) -> int:
    return rows if axis_name is None else rows * lax.axis_size(axis_name)


def global_mean(x: jax.Array, axis_name: str | None) -> jax.Array:
    return psum(x.sum(axis=0), axis_name) / global_size(len(x), axis_name)


def global_indices(rows: int, axis_name: str | None) -> jax.Array:
    """Gives the place of each of this device's rows in the gathered batch."""
    return jnp.arange(rows) + (0 if axis_name is None else rows * lax.axis_index(axis_name))
