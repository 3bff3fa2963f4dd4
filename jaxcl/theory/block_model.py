"""Contrastive learning on a graph of blocks, where a small block merges with its neighbour.

Linked nodes are positives, and each node has a free unit vector (Maity et al., 2024).
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import ArrayLike

from jaxcl.losses.batch import l2_normalize, matmul_f32

LINKS = ((0.95, 0.4, 0.0), (0.4, 0.95, 0.0), (0.0, 0.0, 0.95))
_STEPS = 300


def simulate_blocks(
    sizes: Sequence[int], links: ArrayLike = LINKS, *, temperature: float = 1, seed: int = 0
) -> np.ndarray:
    """Draws a graph and trains its nodes. Gives the cosines between the blocks' mean vectors.

    Args:
      sizes: the number of nodes in each block.
      links: (blocks, blocks) the chance that two nodes are linked.
    """
    rng, blocks = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    edges = np.triu(rng.random((len(blocks),) * 2) < np.asarray(links)[np.ix_(blocks, blocks)], 1)
    start = rng.normal(size=(len(blocks), len(sizes)))
    vectors = _minimise(start, edges | edges.T, np.full(len(blocks), 1 / len(blocks)), temperature)
    means = l2_normalize(jax.ops.segment_sum(vectors, blocks))
    return np.asarray(matmul_f32(means, means.T))


def limit_of_blocks(
    sizes: Sequence[float], links: ArrayLike = LINKS, *, temperature: float = 1
) -> np.ndarray:
    """Gives the same cosines as the graph grows, when each block is one node of its own weight."""
    shares = np.divide(sizes, np.sum(sizes))
    vectors = _minimise(np.eye(len(shares)), np.asarray(links), shares, temperature)
    return np.asarray(matmul_f32(vectors, vectors.T))


@jax.jit
def _minimise(
    start: jax.Array, links: jax.Array, shares: jax.Array, temperature: float
) -> jax.Array:
    weights = links * shares[None]
    positives = weights / jnp.maximum(weights.sum(axis=1, keepdims=True), 1e-30)

    def loss(vectors: jax.Array) -> jax.Array:
        unit = l2_normalize(vectors)
        attraction = jnp.sum(unit * matmul_f32(positives, unit), axis=1) / temperature
        # Cosines are at most 1, so this cannot overflow.
        repulsion = jnp.log(
            matmul_f32(jnp.exp((matmul_f32(unit, unit.T) - 1) / temperature), shares)
        )
        return jnp.sum(shares * (repulsion - attraction))

    optimizer = optax.adam(optax.cosine_decay_schedule(0.2, _STEPS), b2=0.99)

    def step(_: int, state: tuple[jax.Array, optax.OptState]) -> tuple[jax.Array, optax.OptState]:
        updates, memory = optimizer.update(jax.grad(loss)(state[0]), state[1])
        return l2_normalize(state[0] + updates), memory

    return jax.lax.fori_loop(0, _STEPS, step, (start, optimizer.init(start)))[0]
