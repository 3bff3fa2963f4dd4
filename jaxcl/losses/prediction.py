"""Losses that pull a prediction toward a target, which gets no gradient."""

import jax
import jax.numpy as jnp

from jaxcl.losses import batch
from jaxcl.losses.redundancy import standardise


def negative_cosine(
    predictions: jax.Array, targets: jax.Array, *, axis_name: str | None = None
) -> jax.Array:
    """Computes minus the mean cosine between rows, (N, D) each, as BYOL and SimSiam do."""
    batch.check_pair(predictions, targets)
    targets = jax.lax.stop_gradient(batch.l2_normalize(targets))
    return -batch.global_mean(jnp.sum(batch.l2_normalize(predictions) * targets, axis=1), axis_name)


def negative_log(
    predictions: jax.Array, targets: jax.Array, *, axis_name: str | None = None
) -> jax.Array:
    """Computes the mean of -Σ_d t_d log softmax(p)_d, both standardised (Meng et al., 2023)."""
    batch.check_pair(predictions, targets)
    logs = jax.nn.log_softmax(standardise(predictions, axis_name))
    targets = jax.lax.stop_gradient(standardise(targets, axis_name))
    return -batch.global_mean(jnp.sum(targets * logs, axis=1), axis_name)
