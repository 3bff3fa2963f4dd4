"""Vision transformers (Dosovitskiy et al., 2021), laid out and named as timm's are."""

import flax.linen as nn
import jax
import jax.numpy as jnp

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
    layers: Layers
    heads: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        layers, width = self.layers, x.shape[-1]
        y = layers.dense(3 * width, name="attn_qkv")(layers.layer_norm(_EPSILON, name="norm1")(x))
        y = y.reshape(*x.shape[:2], 3, self.heads, width // self.heads)
        y = jax.nn.dot_product_attention(y[:, :, 0], y[:, :, 1], y[:, :, 2])
        x += layers.dense(width, name="attn_proj")(y.reshape(x.shape))
        y = layers.dense(4 * width, name="mlp_fc1")(layers.layer_norm(_EPSILON, name="norm2")(x))
        return x + layers.dense(width, name="mlp_fc2")(nn.gelu(y, approximate=False))


class ViT(nn.Module):
    settings: ModelSettings
    layers: Layers
    heads: int
    depth: int = 12

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        width, size = self.heads * self.settings.channels(64), self.settings.patch_for(x.shape[1])
        x = Patches(self.layers, width, size, name="patch-embed_proj")(x)  # float32 from here on.
        token = self.param("cls_token", nn.initializers.normal(1e-6), (1, 1, width))
        x = jnp.concatenate([jnp.broadcast_to(token, (x.shape[0], 1, width)), x], axis=1)
        x += self.param("pos_embed", nn.initializers.truncated_normal(0.02), (1, *x.shape[1:]))
        block = nn.remat(Block) if self.settings.remat else Block
        for number in range(self.depth):
            x = block(self.layers, self.heads, name=f"blocks_{number}")(x)
        return self.layers.layer_norm(_EPSILON, name="norm")(x[:, 0])
