"""The supervised loss."""

import jax
import jax.numpy as jnp
import optax

from jaxcl.losses import batch


def cross_entropy(
    logits: jax.Array, labels: jax.Array, *, axis_name: str | None = None
) -> jax.Array:
    """Averages softmax cross-entropy over the examples whose label is not negative.

    Args:
      logits: (N, classes).
      labels: (N,) integers.
      axis_name: the mapped axis over which to average.
    """
    known = labels >= 0
    losses = optax.softmax_cross_entropy_with_integer_labels(
        batch.at_least_float32(logits), jnp.maximum(labels, 0)
    )
    total = batch.psum(jnp.where(known, losses, 0).sum(), axis_name)
    return total / jnp.maximum(batch.psum(known.sum(), axis_name), 1)
