"""Weighted k nearest neighbours by cosine similarity (Wu et al., 2018)."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxcl.losses.batch import product, unit_length
from jaxcl.probes.rows import BLOCK_ROWS, Block, Rows
from jaxcl.probes.scores import TOP
from jaxcl.probes.settings import ProbeSettings

Nearest = tuple[jax.Array, jax.Array]  # Similarities and labels, each (queries, k), best first.


def knn_ranking(
    bank: Sequence[Rows], queries: Rows, num_classes: int, settings: ProbeSettings
) -> np.ndarray:
    """Gives each query's classes by votes, best first, with -1 once no voted class is left.

    Each neighbour votes for its class with weight exp(similarity / temperature).
    """
    shape = (BLOCK_ROWS, min(settings.knn_neighbours, sum(map(len, bank))))
    nobody = (np.full(shape, -np.inf, np.float32), np.full(shape, -1, np.int32))
    rankings = []
    for block in queries:
        nearest = jax.device_put(nobody)
        for part in bank:
            nearest = part.fold(functools.partial(_merge, block.features), nearest)
        rankings.append(np.asarray(_vote(nearest, settings.knn_temperature, num_classes)))
    return np.concatenate(rankings)[: len(queries)]


@jax.jit
def _merge(queries: jax.Array, nearest: Nearest, block: Block) -> Nearest:
    k = nearest[0].shape[1]
    similarities = product(unit_length(queries), unit_length(block.features).T)
    similarities = jnp.where(block.labels[None] >= 0, similarities, -jnp.inf)
    found, places = jax.lax.top_k(similarities, min(k, BLOCK_ROWS))
    best, kept = jax.lax.top_k(jnp.concatenate([nearest[0], found], axis=1), k)
    labels = jnp.concatenate([nearest[1], block.labels[places]], axis=1)
    return best, jnp.take_along_axis(labels, kept, axis=1)


@functools.partial(jax.jit, static_argnames="num_classes")
def _vote(nearest: Nearest, temperature: float, num_classes: int) -> jax.Array:
    similarities, labels = nearest
    weights = jax.nn.softmax(similarities / temperature, axis=1)
    votes = jax.vmap(functools.partial(jnp.bincount, length=num_classes))(labels, weights)
    most, classes = jax.lax.top_k(votes, min(TOP, num_classes))
    return jnp.where(most > 0, classes, -1)
