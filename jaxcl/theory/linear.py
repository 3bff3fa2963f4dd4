"""The two-layer linear model, trained on sampled views with the library's spectral loss."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxcl import losses
from jaxcl.losses.batch import matmul_f32

_BATCH = 512
_RATE = 0.03
_WEIGHT_DECAY = 2e-3
_START_SCALE = 0.5


def sample_views(
    key: jax.Array, phi: jax.Array, alpha: jax.Array, sigma: chex.Numeric, count: int
) -> tuple[jax.Array, jax.Array]:
    """Gives (count, features) inputs, and (2, count, features) independent views of them."""
    sign_key, flip_key, noise_key = jax.random.split(key, 3)
    shape = (2, count, len(phi))
    inputs = phi[None] * jax.random.rademacher(sign_key, shape[1:])
    # A sign that is drawn again flips half the time.
    flips = jax.random.uniform(flip_key, shape) < alpha[None, None] / 2
    views = jnp.where(flips, -1, 1) * inputs[None] + sigma * jax.random.normal(noise_key, shape)
    return inputs, views


def train_linear(
    phi: ArrayLike, alpha: ArrayLike, sigma: float, rank: int, *, steps: int = 16_000, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Gives the (width, features) maps from the input to `pre` and to `post` after training.

    The norms of their columns approach `feature_weights`. The theorem needs the two layers to be
    balanced, which gradient descent keeps if they start so.
    """
    phi, alpha = np.broadcast_arrays(np.asarray(phi, np.float32), np.asarray(alpha, np.float32))
    rank = min(rank, len(phi))
    first, second = _descend(jax.random.key(seed), phi, alpha, sigma, rank, steps)
    return np.asarray(first), np.asarray(matmul_f32(second, first))


@functools.partial(jax.jit, static_argnames=("rank", "steps"))
def _descend(
    key: jax.Array, phi: jax.Array, alpha: jax.Array, sigma: float, rank: int, steps: int
) -> list[jax.Array]:
    curvature = jnp.maximum(((1 - alpha) * phi).max(), sigma / 2)  # At the minimum, up to a factor.

    def loss(layers: list[jax.Array], key: jax.Array) -> jax.Array:
        _, views = sample_views(key, phi, alpha, sigma, _BATCH)
        z1, z2 = matmul_f32(views, matmul_f32(layers[1], layers[0]).T)
        return losses.spectral(z1, z2)

    def step(number: jax.Array, layers: list[jax.Array]) -> list[jax.Array]:
        gradients = jax.grad(loss)(layers, jax.random.fold_in(key, number))
        schedule = jnp.minimum((1 + number) / (0.1 * steps), 2 * (1 - number / steps)).clip(max=1)
        # A strong feature starts with a huge gradient, and a large step would unbalance the layers.
        size = jnp.sqrt(sum(jnp.sum(gradient**2) for gradient in gradients))
        # So does sampling noise. Decay undoes that, and fades so that it biases nothing in the end.
        decay = _WEIGHT_DECAY * curvature * schedule**2
        rate = _RATE / curvature * schedule / jnp.maximum(1, size)
        return [w - rate * (g + decay * w) for w, g in zip(layers, gradients, strict=True)]

    first_key, second_key, key = jax.random.split(key, 3)
    start = [
        jax.random.orthogonal(first_key, len(phi))[:rank],
        jax.random.orthogonal(second_key, rank),
    ]
    return jax.lax.fori_loop(0, steps, step, [_START_SCALE * layer for layer in start])
