"""Vision transformers (Dosovitskiy et al., 2021), laid out and named as timm's are."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl.models.encoders.transformer import (
    DenseWeights,
    NormWeights,
    attend,
    dense,
    fuses_attention,
    gelu_dense,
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
        (count, height, width, channels), size = x.shape, self.size
        if height % size or width % size:
            raise JaxclError(
                f"data.image_size and views.size must be multiples of model.patch_size, {size}"
            )
        shape = (size, size, channels, self.width)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        x = x.reshape(count, height // size, size, width // size, size, channels)
        return jnp.einsum("nyixjc,ijcd->nyxd", x, kernel.astype(x.dtype)) + bias[None, None, None]


def resize_positions(positions: jax.Array, grid: tuple[int, ...]) -> jax.Array:
    """Resamples a square of embeddings, after the class token's, as timm does."""
    side, width = math.isqrt(positions.shape[1] - 1), positions.shape[2]
    if (side, side) == grid:
        return positions
    square = positions[0, 1:].reshape(side, side, width)
    resized = jax.image.resize(square, (*grid, width), "cubic").reshape(1, -1, width)
    return jnp.concatenate([positions[:, :1], resized], axis=1)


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
        hidden = dense(standardise(x, _EPSILON), *widen)
        x += gelu_dense(hidden, *weights("mlp_fc2", width, 4 * width))
        return x.reshape(count, -1, width)


class ViT(nn.Module):
    settings: ModelSettings
    layers: Layers
    heads: int
    depth: int = 12

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, *, inner: bool = False) -> Any:
        width, size = self.heads * self.settings.channels(64), self.settings.patch_size or 16
        x = Patches(self.layers, width, size, name="patch-embed_proj")(x)
        count, grid = x.shape[0], x.shape[1:3]
        token = self.param("cls_token", nn.initializers.normal(1e-6), (1, 1, width))
        token = jnp.broadcast_to(token, (count, 1, width))
        x = jnp.concatenate([token, x.reshape(count, -1, width)], axis=1)
        # There is a position for each patch of the image with which the network was made.
        made: Any = self.get_variable("params", "pos_embed")
        shape = (1, 1 + max(grid) ** 2, width) if made is None else made.shape
        positions = self.param("pos_embed", nn.initializers.truncated_normal(0.02), shape)
        x += resize_positions(positions, grid)
        length = x.shape[1]
        if fuses_attention(self.layers, width // self.heads):  # It trains only on even lengths.
            x = jnp.pad(x, [(0, 0), (0, length % 2), (0, 0)])
        x = jax.lax.optimization_barrier(x.astype(self.layers.dtype))
        block = nn.remat(Block) if self.settings.remat else Block
        blocks = {}
        for number in range(self.depth):
            class_only = number == self.depth - 1 and not inner
            x = block(self.layers, self.heads, length, class_only, name=f"blocks_{number}")(x)
            blocks[f"layer{number + 1}"] = x[:, :length]
        norm = self.layers.layer_norm(_EPSILON, name="norm")
        if not inner:
            return norm(x[:, 0])
        x = norm(x[:, :length])
        return blocks | {"tokens": x, "map": x[:, 1:].reshape(count, *grid, width), "pre": x[:, 0]}
