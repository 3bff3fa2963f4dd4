"""A convolution, its BatchNorm and its activation, in forms that make few passes over memory."""

import functools
import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from jaxcl.models.batch_norm import BatchNorm, moments, scale_and_shift
from jaxcl.models.layers import Conv, Layers
from jaxcl.models.pooling import indexed_max_pool, max_pool

type Activation = Callable[[jax.Array], jax.Array]

_WORTH_FOLDING = 2**24  # Values by which the output exceeds the input. A fold adds ten launches.


def identity(x: jax.Array) -> jax.Array:
    return x


def conv_norm(
    conv: Conv,
    norm: BatchNorm,
    x: jax.Array,
    activate: Activation = identity,
    shortcut: jax.Array | None = None,
) -> jax.Array:
    """Equals `activate(norm(conv(x)) + shortcut)`."""
    if not (conv.layers.kernels.folded_batch_norm and norm.train):
        y = norm(conv(x))
        return activate(y if shortcut is None else y + shortcut)

    shape = (len(x), *(-(-side // conv.stride) for side in x.shape[1:3]), conv.features)
    widens = conv.size == 1 and conv.features >= 2 * x.shape[3]
    if widens and math.prod(shape[:3]) * (conv.features - x.shape[3]) > _WORTH_FOLDING:
        if conv.stride > 1:  # Without the barrier, XLA's compiler aborts on the slice.
            strides = (1, conv.stride, conv.stride, 1)
            x = lax.optimization_barrier(lax.slice(x, (0, 0, 0, 0), x.shape, strides))
        kernel, _ = conv.weights(x.shape[3])
        rows = norm.of_product(norm.as_rows(x.astype(conv.layers.dtype)), kernel[0, 0])
    elif shortcut is None:
        return norm_activate(conv.layers, norm, conv(x), activate)
    else:
        rows = norm.of_rows(norm.as_rows(conv(x)))
    if shortcut is not None:
        rows += shortcut.reshape(rows.shape)
    return (_relu if activate is nn.relu else activate)(rows).reshape(shape)


def norm_activate(layers: Layers, norm: BatchNorm, x: jax.Array, activate: Activation) -> jax.Array:
    """Equals `activate(norm(x))`."""
    if activate is identity or not (layers.kernels.folded_batch_norm and norm.train):
        return activate(norm(x))
    rows = norm.as_rows(x)
    return _activated(activate, rows, *norm.coefficients(*moments(rows))).reshape(x.shape)


def norm_relu_pool(layers: Layers, norm: BatchNorm, x: jax.Array) -> jax.Array:
    """Equals `max_pool(relu(norm(x)))`."""
    if not (layers.kernels.indexed_pooling and norm.train):
        return max_pool(nn.relu(norm(x)))
    # BatchNorm keeps or reverses each channel's order, so it can follow the pooling.
    gain, shift = norm.coefficients(*moments(norm.as_rows(x)))
    is_reversed = gain.reshape(-1, 1, 1, x.shape[3])[:1] < 0  # All groups share the scale's sign.
    x = indexed_max_pool(x * jnp.where(is_reversed, -1, 1).astype(x.dtype))
    gain = jnp.where(gain < 0, -gain, gain)
    return _activated(nn.relu, norm.as_rows(x), gain, shift).reshape(x.shape)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _activated(
    activate: Activation, rows: jax.Array, gain: jax.Array, shift: jax.Array
) -> jax.Array:
    return activate(scale_and_shift(rows, gain, shift))


def _activated_gradients(
    activate: Activation, inputs: tuple[jax.Array, ...], g: jax.Array
) -> tuple[jax.Array, ...]:
    """Both passes over `rows` recompute the activation's gradient, which XLA would store."""
    rows, gain, shift = inputs

    def gradients(rows: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
        return jax.vjp(lambda *args: activate(scale_and_shift(*args)), rows, gain, shift)[1](g)

    of_rows, *_ = gradients(*lax.optimization_barrier((rows, g)))
    _, of_gain, of_shift = gradients(lax.optimization_barrier(rows), g)
    return of_rows, of_gain, of_shift


_activated.defvjp(lambda f, *inputs: (_activated(f, *inputs), inputs), _activated_gradients)


@jax.custom_jvp
def _relu(x: jax.Array) -> jax.Array:
    """Differentiates by its output, so that its input need not be stored and it can be fused."""
    return lax.optimization_barrier(jnp.maximum(x, 0))


_relu.defjvps(lambda tangent, y, _: jnp.where(y > 0, tangent, 0))
