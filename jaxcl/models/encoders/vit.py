"""Vision transformers (Dosovitskiy et al., 2021), laid out and named as timm's are."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl.models.encoders.transformer import (
    DenseWeights,
    NormWeights,
    attend,
    dense,
    fuses_attention,
    gelu,
    standardise,
)
from jaxcl.models.layers import Layers
from jaxcl.models.settings import ModelSettings
from jaxcl.runtime.errors import JaxclError

_EPSILON = 1e-6


class Patches(nn.Module):
    layers: Layers
    width: int
    size: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        count, side, size = x.shape[0], x.shape[1] // self.size, self.size
        if x.shape[1] % size:
            raise JaxclError(f"data.image_size must be a multiple of model.patch_size, {size}")
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (size, size, 3, self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        x = x.reshape(count, side, size, side, size, 3)
        x = jnp.einsum("nyixjc,ijcd->nyxd", x, kernel.astype(x.dtype))
        return x.reshape(count, side * side, self.width) + bias[None, None]


class Block(nn.Module):
    """Maps (images, tokens, width) to the same, or with `class_only` to (images, 1, width)."""

    layers: Layers
    heads: int
    length: int  # Tokens after so many are padding.
    class_only: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        count, _, width = x.shape

        def weights(name: str, features: int, inputs: int = width) -> tuple[jax.Array, jax.Array]:
            return DenseWeights(features, name=name)(inputs)

        kernel, bias = NormWeights(name="norm1")(*weights("attn_qkv", 3 * width))
        to_query, to_key, to_value = jnp.split(kernel, 3, axis=1)
        query_bias, _, value_bias = jnp.split(bias, 3)  # Softmax cancels the keys' bias.
        sources = askers = standardise(x.reshape(-1, width), _EPSILON)
        if self.class_only:
            x, askers = x[:, :1], standardise(x[:, 0], _EPSILON)
        parts = (
            dense(askers, to_query, query_bias),
            dense(sources, to_key),
            dense(sources, to_value),
        )
        by_head = (y.reshape(count, -1, self.heads, width // self.heads) for y in parts)
        mixed = attend(self.layers, *by_head, length=self.length)
        # Attention's weights add up to 1, so the values' bias passes through it.
        kernel, bias = weights("attn_proj", width)
        bias += jnp.sum(value_bias[:, None] * kernel, axis=0)
        x = x.reshape(-1, width) + dense(mixed.reshape(-1, width), kernel, bias)

        widen = NormWeights(name="norm2")(*weights("mlp_fc1", 4 * width))
        hidden = gelu(dense(standardise(x, _EPSILON), *widen))
        return (x + dense(hidden, *weights("mlp_fc2", width, 4 * width))).reshape(count, -1, width)


class ViT(nn.Module):
    settings: ModelSettings
    layers: Layers
    heads: int
    depth: int = 12

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        width, size = self.heads * self.settings.channels(64), self.settings.patch_for(x.shape[1])
        x = Patches(self.layers, width, size, name="patch-embed_proj")(x)
        token = self.param("cls_token", nn.initializers.normal(1e-6), (1, 1, width))
        x = jnp.concatenate([jnp.broadcast_to(token, (x.shape[0], 1, width)), x], axis=1)
        x += self.param("pos_embed", nn.initializers.truncated_normal(0.02), (1, *x.shape[1:]))
        length = x.shape[1]
        if fuses_attention(self.layers, width // self.heads):  # It trains only on even lengths.
            x = jnp.pad(x, [(0, 0), (0, length % 2), (0, 0)])
        x = jax.lax.optimization_barrier(x.astype(self.layers.dtype))
        block = nn.remat(Block) if self.settings.remat else Block
        for number in range(self.depth):
            is_last = number == self.depth - 1
            x = block(self.layers, self.heads, length, is_last, name=f"blocks_{number}")(x)
        return self.layers.layer_norm(_EPSILON, name="norm")(x[:, 0])
