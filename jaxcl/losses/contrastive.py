"""Losses that pick the positives out of all other views in the batch."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import lax

from jaxcl.losses import batch

# More similarities than this (64 MiB) are made a block of rows at a time, and again for gradients.
MAX_SIMILARITIES = 2**24


def nt_xent(
    z1: jax.Array,
    z2: jax.Array,
    *more: jax.Array,
    temperature: chex.Numeric,
    axis_name: str | None = None,
) -> jax.Array:
    """Computes SimCLR's loss (Chen et al., 2020), averaged over all views.

    Args:
      z1: (N, D) embeddings of one view, of any length.
      z2: (N, D) embeddings of the other view, row for row.
      *more: further views. Each other view of an example is a positive.
      temperature: divides the cosine similarities.
      axis_name: the mapped axis over which negatives are gathered.

    Example:
      >>> round(float(nt_xent(jnp.eye(2), jnp.eye(2), temperature=1.0)), 4)  # log(1 + 2 / e)
      0.5514
    """
    losses = nt_xent_per_example(z1, z2, *more, temperature=temperature, axis_name=axis_name)
    return batch.global_mean(losses, axis_name)


def nt_xent_per_example(
    z1: jax.Array,
    z2: jax.Array,
    *more: jax.Array,
    temperature: chex.Numeric,
    axis_name: str | None = None,
) -> jax.Array:
    """Gives (N,) the loss of each of this device's examples, averaged over its views."""
    return _contrast([z1, z2, *more], None, temperature, axis_name)


def supcon(
    z1: jax.Array,
    z2: jax.Array,
    labels: jax.Array,
    *more: jax.Array,
    temperature: chex.Numeric,
    axis_name: str | None = None,
) -> jax.Array:
    """Computes the supervised contrastive loss (Khosla et al., 2020, equation 2).

    Every other view of the same class is a positive, and all stay in the denominator. An example
    whose label is negative has only its own other views as positives.

    Args:
      z1: (N, D) embeddings of one view, of any length.
      z2: (N, D) embeddings of the other view, row for row.
      labels: (N,) integers.
      *more: further views.
      temperature: divides the cosine similarities.
      axis_name: the mapped axis over which positives and negatives are gathered.
    """
    chex.assert_shape(labels, (len(z1),))
    return batch.global_mean(_contrast([z1, z2, *more], labels, temperature, axis_name), axis_name)


def info_nce(
    queries: jax.Array, keys: jax.Array, *, temperature: chex.Numeric, axis_name: str | None = None
) -> jax.Array:
    """Computes the loss of picking each query's own key, as SimCSE and MoCo v3 do.

    Args:
      queries: (N, D) embeddings of one view, of any length.
      keys: (N, D) embeddings of the other view, row for row. Only these are candidates.
      temperature: divides the cosine similarities.
      axis_name: the mapped axis over which keys are gathered.
    """
    batch.check_pair(queries, keys)
    queries, keys = batch.l2_normalize(queries) / temperature, batch.l2_normalize(keys)
    candidates = batch.gather(keys, axis_name)

    def query_loss(row: tuple[jax.Array, jax.Array]) -> jax.Array:
        query, key = row
        return jax.nn.logsumexp(batch.matmul_f32(candidates, query)) - jnp.sum(query * key)

    return batch.global_mean(_map_rows(query_loss, (queries, keys), len(candidates)), axis_name)


def similarity_divergence(
    student: jax.Array,
    teacher: jax.Array,
    *,
    temperature: chex.Numeric,
    axis_name: str | None = None,
) -> jax.Array:
    """Computes KL(teacher ‖ student) of each example's softmax over the others' cosines.

    Args:
      student: (N, D) embeddings, of any length.
      teacher: (N, E) embeddings of the same views, which get no gradient.
      temperature: divides the cosine similarities.
      axis_name: the mapped axis over which the other examples are gathered.
    """
    count = batch.check_several(student, axis_name)
    student, teacher = map(batch.l2_normalize, (student, lax.stop_gradient(teacher)))
    candidates = [batch.gather(z, axis_name) for z in (student, teacher)]

    def row_loss(row: tuple[jax.Array, ...]) -> jax.Array:
        *anchors, place = row
        others = jnp.arange(count) != place
        ours, theirs = (
            jax.nn.log_softmax(jnp.where(others, batch.matmul_f32(z, anchor / temperature), -1e9))
            for z, anchor in zip(candidates, anchors, strict=True)
        )
        return jnp.sum(jnp.exp(theirs) * (theirs - ours))

    rows = (student, teacher, batch.global_indices(len(student), axis_name))
    return batch.global_mean(_map_rows(row_loss, rows, count), axis_name)


def _map_rows(
    loss: Callable[[Any], jax.Array], rows: tuple[jax.Array, ...], candidates: int
) -> jax.Array:
    block = max(1, MAX_SIMILARITIES // candidates)
    if block >= len(rows[0]):
        return jax.vmap(loss)(rows)
    return lax.map(jax.checkpoint(loss), rows, batch_size=block)


def _contrast(
    views: list[jax.Array],
    labels: jax.Array | None,
    temperature: chex.Numeric,
    axis_name: str | None,
) -> jax.Array:
    for view in views[1:]:
        batch.check_pair(views[0], view)
    count = len(views[0])
    anchors = batch.l2_normalize(jnp.concatenate(views))
    candidates = batch.gather(anchors, axis_name)
    # Views are positives when their tags are equal: the class, or a negative number an example.
    tags = -1 - batch.global_indices(count, axis_name)
    tags = jnp.tile(tags if labels is None else jnp.where(labels >= 0, labels, tags), len(views))
    candidate_tags = batch.gather(tags, axis_name)

    def anchor_loss(row: tuple[jax.Array, jax.Array, jax.Array]) -> jax.Array:
        anchor, place, tag = row
        logits = batch.matmul_f32(candidates, anchor / temperature)
        others = jnp.arange(len(candidates)) != place
        positives = others & (candidate_tags == tag)
        attraction = jnp.where(positives, logits, 0).sum() / positives.sum()
        return jax.nn.logsumexp(jnp.where(others, logits, -jnp.inf)) - attraction

    rows = (anchors, batch.global_indices(len(anchors), axis_name), tags)
    return _map_rows(anchor_loss, rows, len(candidates)).reshape(-1, count).mean(axis=0)
