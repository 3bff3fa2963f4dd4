"""The parts of a transformer, in forms that make few passes over memory."""

import functools
import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from jaxcl.models.layers import Layers


def fuses_attention(layers: Layers, head_width: int) -> bool:
    """Tells whether cuDNN is wanted, and has a kernel."""
    is_supported = layers.dtype != "float32" and head_width % 8 == 0 and head_width <= 128
    return bool(layers.kernels.fused_attention) and is_supported


def attend(
    layers: Layers,
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    *,
    length: int | None = None,
    present: jax.Array | None = None,
    dropout: Callable[[jax.Array], jax.Array] | None = None,
) -> jax.Array:
    """Computes attention on (N, tokens, heads, head width), with cuDNN where it can.

    Only the first `length` keys count, or those that are `present`, a mask of (N, tokens).
    """
    count, tokens, _, head_width = key.shape
    length = length if length != tokens else None
    # cuDNN trains only on even lengths, and its dropout would depend on the device count.
    if (
        fuses_attention(layers, head_width)
        and query.shape[1] % 2 == tokens % 2 == 0
        and not dropout
    ):
        shape = (count, 1, query.shape[1], tokens)
        mask = None if present is None else jnp.broadcast_to(present[:, None, None], shape)
        lengths = jnp.full(count, length) if length else None
        return jax.nn.dot_product_attention(
            query, key, value, mask=mask, key_value_seq_lengths=lengths, implementation="cudnn"
        )
    # JAX's own plain form asks for a kind of float16 product that a T4 lacks.
    logits = jnp.einsum("nqhd,nkhd->nhqk", query, key, preferred_element_type="f")
    logits /= math.sqrt(head_width)
    if length:
        present = jnp.arange(tokens)[None] < length
    if present is not None:
        logits = jnp.where(present[:, None, None], logits, -1e30)
    weights = nn.softmax(logits).astype(value.dtype)
    return jnp.einsum("nhqk,nkhd->nqhd", dropout(weights) if dropout else weights, value)


class DenseWeights(nn.Module):
    """The parameters of `nn.Dense`, for a caller that rearranges them."""

    features: int

    @nn.compact
    def __call__(self, inputs: int) -> tuple[jax.Array, jax.Array]:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (inputs, self.features))
        return kernel, self.param("bias", nn.initializers.zeros, (self.features,))


class NormWeights(nn.Module):
    """A LayerNorm's scale and bias, which it folds into the dense layer that follows."""

    @nn.compact
    def __call__(self, kernel: jax.Array, bias: jax.Array) -> tuple[jax.Array, jax.Array]:
        scale = self.param("scale", nn.initializers.ones, kernel.shape[:1])
        shift = self.param("bias", nn.initializers.zeros, kernel.shape[:1])
        return scale[:, None] * kernel, bias + jnp.sum(shift[:, None] * kernel, axis=0)


def dense(x: jax.Array, kernel: jax.Array, bias: jax.Array | None = None) -> jax.Array:
    y = x @ kernel.astype(x.dtype)
    return y if bias is None else y + bias.astype(x.dtype)[None]


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def standardise(x: jax.Array, epsilon: float) -> jax.Array:
    """LayerNorm with no scale or bias. Its gradient needs its output, and not its input."""
    return _standardise(x, epsilon)[0]


def _standardise(x: jax.Array, epsilon: float) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    centred = x.astype(jnp.float32) - x.mean(-1, jnp.float32, keepdims=True)
    gain = lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + epsilon)
    y = (centred * gain).astype(x.dtype)
    return y, (y, gain)


def _standardise_gradient(
    epsilon: float, kept: tuple[jax.Array, jax.Array], g: jax.Array
) -> tuple[jax.Array]:
    y, gain, wide = kept[0].astype(jnp.float32), kept[1], g.astype(jnp.float32)
    along = wide.mean(-1, keepdims=True) + y * (wide * y).mean(-1, keepdims=True)
    return ((gain * (wide - along)).astype(g.dtype),)


standardise.defvjp(_standardise, _standardise_gradient)


def gelu_dense(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """The exact GELU, and then a dense layer. Only `x` is kept for the gradient."""
    return _gelu_product(x, kernel.astype(x.dtype)) + bias.astype(x.dtype)[None]


def _gelu(x: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    return (wide * _normal_cdf(wide)).astype(x.dtype)


def _normal_cdf(x: jax.Array) -> jax.Array:
    return (1 + lax.erf(x / math.sqrt(2))) / 2


@jax.custom_vjp
def _gelu_product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _gelu(x) @ kernel


def _gelu_product_gradients(
    inputs: tuple[jax.Array, jax.Array], g: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    x, of_gelu = lax.optimization_barrier((x, g @ kernel.T))  # Or XLA would store the first erf.
    wide = x.astype(jnp.float32)
    slope = _normal_cdf(wide) + wide * jnp.exp(-wide * wide / 2) / math.sqrt(2 * math.pi)
    return (of_gelu * slope).astype(g.dtype), _gelu(x).T @ g


_gelu_product.defvjp(lambda *inputs: (_gelu_product(*inputs), inputs), _gelu_product_gradients)
