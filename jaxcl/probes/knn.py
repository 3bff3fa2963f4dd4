"""Weighted k nearest neighbours by cosine similarity (Wu et al., 2018)."""

import functools
import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxcl.losses.batch import l2_normalize, matmul_f32
from jaxcl.probes.rows import BLOCK_ROWS, Block, Rows
from jaxcl.probes.scores import TOP
from jaxcl.probes.settings import ProbeSettings

_BLOCKS_A_PAGE = 8
_GROUP = 16
# Similarities and labels, each (queries, k), best first.
type Nearest = tuple[jax.Array, jax.Array]


def knn_ranking(
    bank: Sequence[Rows], queries: Rows, num_classes: int, settings: ProbeSettings
) -> np.ndarray:
    """Gives each query's classes by votes, best first, with -1 once no voted class is left.

    Each neighbour votes for its class with weight exp(similarity / temperature).
    """
    shape = (BLOCK_ROWS, min(settings.knn_neighbours, sum(map(len, bank))))
    nobody = (np.full(shape, -np.inf, np.float32), np.full(shape, -1, np.int32))
    nearest = [jax.device_put(nobody)] * math.ceil(len(queries) / BLOCK_ROWS)
    blocks = itertools.chain(*bank)
    while some := list(itertools.islice(blocks, _BLOCKS_A_PAGE)):  # The bank is read only once.
        page = _make_page(some)
        for place, block in enumerate(queries):
            nearest[place] = jax.block_until_ready(_merge(block.features, nearest[place], page))
    rankings = [_vote(found, settings.knn_temperature, num_classes) for found in nearest]
    return np.concatenate(rankings)[: len(queries)]


@jax.jit
def _make_page(blocks: list[Block]) -> Block:
    features, labels = (jnp.concatenate(parts) for parts in zip(*blocks, strict=True))
    return Block(l2_normalize(features), labels)


@jax.jit
def _merge(queries: jax.Array, nearest: Nearest, page: Block) -> Nearest:
    k = nearest[0].shape[1]
    similarities = matmul_f32(l2_normalize(queries), page.features.T)
    similarities += jnp.where(page.labels >= 0, 0, -jnp.inf)[None]
    # Selection is slow and a maximum is quick. The k best lie in the k groups with the best maxima.
    groups = similarities.reshape(len(queries), _GROUP, -1)
    count = groups.shape[2]
    _, chosen = jax.lax.top_k(groups.max(axis=1), min(k, count))
    places = (chosen[:, None] + count * jnp.arange(_GROUP)[None, :, None]).reshape(len(queries), -1)
    found = jnp.take_along_axis(similarities, places, axis=1)
    best, kept = jax.lax.top_k(jnp.concatenate([nearest[0], found], axis=1), k)
    labels = jnp.concatenate([nearest[1], page.labels[places]], axis=1)
    return best, jnp.take_along_axis(labels, kept, axis=1)


@functools.partial(jax.jit, static_argnames="num_classes")
def _vote(nearest: Nearest, temperature: float, num_classes: int) -> jax.Array:
    similarities, labels = nearest
    weights = jax.nn.softmax(similarities / temperature, axis=1)
    votes = jax.vmap(functools.partial(jnp.bincount, length=num_classes))(labels, weights)
    most, classes = jax.lax.top_k(votes, min(TOP, num_classes))
    return jnp.where(most > 0, classes, -1)
