"""Ridge classifiers on a few examples, many draws solved at once in closed form."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxcl.losses.batch import matmul_f32
from jaxcl.probes.rows import BLOCK_ROWS, Rows, Scaling

_FLOATS_AT_ONCE = 2**25


def predict(
    features: np.ndarray,
    labels: np.ndarray,
    draws: np.ndarray,
    scaling: Scaling,
    queries: Rows,
    penalty: float,
) -> np.ndarray:
    """Fits a classifier to each row of `draws`, which indexes `features`: (draws, queries)."""
    classes, targets = np.unique(labels[draws], return_inverse=True)
    count, width = draws.shape[1], features.shape[1]
    floats = max(count * width, len(classes) * max(width, count, BLOCK_ROWS))
    at_once = max(1, _FLOATS_AT_ONCE // floats)
    predictions = []
    for start in range(0, len(draws), at_once):
        part = slice(start, start + at_once)
        examples = (features[draws[part]].astype(np.float32) - scaling.mean) / scaling.scale
        fits = _fit(examples, targets.reshape(draws.shape)[part], penalty, len(classes))
        blocks = [np.asarray(_classify(*fits, block.features)) for block in queries]
        predictions.append(np.concatenate(blocks, axis=1)[:, : len(queries)])
    return classes[np.concatenate(predictions)]


@functools.partial(jax.jit, static_argnames="num_classes")
def _fit(
    examples: jax.Array, labels: jax.Array, penalty: float, num_classes: int
) -> tuple[jax.Array, jax.Array]:
    def fit_one(x: jax.Array, labels: jax.Array) -> tuple[jax.Array, jax.Array]:
        y = jax.nn.one_hot(labels, num_classes)
        x_mean, y_mean = x.mean(0, keepdims=True), y.mean(0, keepdims=True)
        x, y, ridge = x - x_mean, y - y_mean, penalty * jnp.eye(min(x.shape))
        # (XᵀX + λI)⁻¹ Xᵀ = Xᵀ (XXᵀ + λI)⁻¹, so solve whichever system is smaller.
        if len(x) < x.shape[1]:
            weights = matmul_f32(x.T, jnp.linalg.solve(matmul_f32(x, x.T) + ridge, y))
        else:
            weights = jnp.linalg.solve(matmul_f32(x.T, x) + ridge, matmul_f32(x.T, y))
        return weights, y_mean - matmul_f32(x_mean, weights)

    return jax.vmap(fit_one)(examples, labels)


@jax.jit
def _classify(weights: jax.Array, biases: jax.Array, queries: jax.Array) -> jax.Array:
    return jax.vmap(lambda w, b: (matmul_f32(queries, w) + b).argmax(axis=1))(weights, biases)
