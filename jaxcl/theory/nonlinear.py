"""A non-linear model that keeps a feature before the head and none of it after.

The input is two signs. The loss wants only the first: augmentation draws the second again, or the
first is the class and the second a subclass. Each layer scales each coordinate, then shrinks it
toward zero by a bias. Once the head's bias swallows the second feature, no gradient reaches the
first layer, which so keeps it.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcl import losses
from jaxcl.theory.linear import sample_views

LOSSES = ("self-supervised", "supervised contrastive", "supervised")
START_BIAS = 0.25
# The claim needs |w2| ≤ √b and |w2| (|w1| - b) ≥ b at the start.
_START = {"w1": 1.0, "b1": START_BIAS, "w2": 0.45, "b2": START_BIAS}
_BATCH = 64
_RATE = 0.04
_LARGEST_GRADIENT = 0.2  # SupCon's is huge at first, and one step would jump past the dynamics.
_POINTS = 100
type Params = dict[str, jax.Array]


def _layers(params: Params, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    def shrink(x: jax.Array, weight: jax.Array, bias: jax.Array) -> jax.Array:
        return jax.nn.relu(weight * x - bias) - jax.nn.relu(-weight * x - bias)

    pre = shrink(x, params["w1"], params["b1"])
    return pre, shrink(pre, params["w2"], params["b2"])


def _loss(params: Params, key: jax.Array, name: str) -> jax.Array:
    inputs, views = sample_views(key, jnp.ones(2), jnp.array([0.0, 1.0]), 0.0, _BATCH)
    (z1, z2), classes = (_layers(params, view)[1] for view in views), inputs[:, 0]
    if name == "self-supervised":
        return losses.spectral(z1, z2)
    if name == "supervised contrastive":
        return losses.supcon(z1, z2, (classes > 0).astype(int), temperature=0.5)
    return jnp.mean((z1.sum(axis=1) - classes) ** 2)


def train(loss: str, *, steps: int = 10_000, seed: int = 0) -> dict[str, Any]:
    """Gives both features' weights, `pre` and `post`, each (points, 2), before some `steps`."""
    if loss not in LOSSES:
        raise ValueError(f"loss must be one of {LOSSES}, got {loss!r}")
    pre, post = _descend(jax.random.split(jax.random.key(seed), steps), loss)
    points = np.unique(np.geomspace(1, steps, _POINTS).round().astype(int))
    return {
        "steps": points.tolist(),
        "pre": pre[points - 1].tolist(),
        "post": post[points - 1].tolist(),
    }


@functools.partial(jax.jit, static_argnames="name")
def _descend(keys: jax.Array, name: str) -> tuple[jax.Array, jax.Array]:
    def step(params: Params, key: jax.Array) -> tuple[Params, list[jax.Array]]:
        weights = [jnp.linalg.norm(output, axis=1) for output in _layers(params, jnp.eye(2))]
        gradients = jax.grad(_loss)(params, key, name)
        size = jnp.sqrt(sum(jnp.sum(slope**2) for slope in gradients.values()))
        rate = _RATE * jnp.minimum(1, _LARGEST_GRADIENT / size)
        return jax.tree.map(lambda value, slope: value - rate * slope, params, gradients), weights

    start = {key: jnp.full((1, 2), value) for key, value in _START.items()}
    pre, post = jax.lax.scan(step, start, keys)[1]
    return pre, post
