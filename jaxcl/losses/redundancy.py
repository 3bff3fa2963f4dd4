"""Losses that need no negatives, because they keep the embedding's dimensions apart."""

import chex
import jax
import jax.numpy as jnp

from jaxcl.losses import batch


def barlow_twins(
    z1: jax.Array,
    z2: jax.Array,
    *,
    off_diagonal_weight: chex.Numeric = 0.0051,
    diagonal_weight: chex.Numeric = 1.0,
    axis_name: str | None = None,
) -> jax.Array:
    """Computes Σ_i (1 - C_ii)² + λ Σ_{i≠j} C_ij² (Zbontar et al., 2021).

    Args:
      z1: (N, D) embeddings of one view.
      z2: (N, D) embeddings of the other view, row for row. C holds their correlations.
      off_diagonal_weight: λ.
      diagonal_weight: multiplies the first sum.
      axis_name: the mapped axis over which correlations are taken.
    """
    batch.check_pair(z1, z2)
    z1, z2 = (standardise(z, axis_name) for z in (z1, z2))
    diagonal, others = _moments(z1, z2, batch.global_size(len(z1), axis_name), axis_name)
    return diagonal_weight * jnp.sum((1 - diagonal) ** 2) + off_diagonal_weight * others


def vicreg(
    z1: jax.Array,
    z2: jax.Array,
    *,
    invariance_weight: chex.Numeric = 25.0,
    variance_weight: chex.Numeric = 25.0,
    covariance_weight: chex.Numeric = 1.0,
    axis_name: str | None = None,
) -> jax.Array:
    """Computes VICReg's loss (Bardes et al., 2022), with its terms scaled as in their code.

    Args:
      z1: (N, D) embeddings of one view.
      z2: (N, D) embeddings of the other view, row for row.
      invariance_weight: for the mean squared difference between the views.
      variance_weight: for how far each dimension's standard deviation falls short of 1.
      covariance_weight: for the squared covariances between dimensions.
      axis_name: the mapped axis over which statistics are taken.
    """
    batch.check_pair(z1, z2)
    z1, z2 = batch.at_least_float32(z1), batch.at_least_float32(z2)
    count = batch.check_several(z1, axis_name)
    loss = invariance_weight * batch.global_mean((z1 - z2) ** 2, axis_name).mean()
    for z in (z1, z2):
        centred = z - batch.global_mean(z, axis_name)[None]
        variances, covariances = _moments(centred, centred, count - 1, axis_name)
        loss += variance_weight / 2 * jax.nn.relu(1 - jnp.sqrt(variances + 1e-4)).mean()
        loss += covariance_weight * covariances / z.shape[1]
    return loss


def standardise(z: jax.Array, axis_name: str | None) -> jax.Array:
    z = batch.at_least_float32(z)
    z = z - batch.global_mean(z, axis_name)[None]
    return z * jax.lax.rsqrt(batch.global_mean(z**2, axis_name) + 1e-5)[None]


def _moments(
    u: jax.Array, v: jax.Array, count: int, axis_name: str | None
) -> tuple[jax.Array, jax.Array]:
    """Gives the diagonal of uᵀv / count, and the sum of the squares of its other entries."""
    diagonal = batch.psum(jnp.sum(u * v, axis=0), axis_name) / count
    if count < u.shape[1]:
        # ‖uᵀv‖² is the inner product of uuᵀ and vvᵀ: N × N, which is less to make and to send.
        first, second = (batch.matmul_f32(z, batch.gather(z, axis_name).T) / count for z in (u, v))
        squares = batch.psum(jnp.sum(first * second), axis_name)
    else:
        squares = jnp.sum((batch.psum(batch.matmul_f32(u.T, v), axis_name) / count) ** 2)
    return diagonal, squares - jnp.sum(diagonal**2)
