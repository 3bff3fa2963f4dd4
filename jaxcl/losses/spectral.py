"""The spectral contrastive loss."""

import jax
import jax.numpy as jnp

from jaxcl.losses import batch


def spectral(z1: jax.Array, z2: jax.Array, *, axis_name: str | None = None) -> jax.Array:
    """Computes -2 E[z·z⁺] + E[(z·z⁻)²] (HaoChen et al., 2021), with embeddings as they are.

    Negatives are the pairs (z1[i], z2[j]) with i ≠ j, so the estimate is unbiased.

    Args:
      z1: (N, D) embeddings of one view.
      z2: (N, D) embeddings of the other view, row for row.
      axis_name: the mapped axis over which negatives are taken.
    """
    batch.check_pair(z1, z2)
    z1, z2 = batch.at_least_float32(z1), batch.at_least_float32(z2)
    count = batch.check_several(z1, axis_name)
    positives = jnp.sum(z1 * z2, axis=1)
    # Σ_ij (z1_i·z2_j)² is the inner product of two D × D matrices, so no N × N one is formed.
    moments1, moments2 = (batch.psum(batch.matmul_f32(z.T, z), axis_name) for z in (z1, z2))
    negatives = jnp.sum(moments1 * moments2) - batch.psum(jnp.sum(positives**2), axis_name)
    return negatives / float(count * (count - 1)) - 2 * batch.global_mean(positives, axis_name)
