"""BERT (Devlin et al., 2019), laid out and named as the transformers library's is."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl.models.encoders.transformer import DenseWeights, attend, gelu_dense
from jaxcl.models.layers import Layers
from jaxcl.models.settings import BertSettings, ModelSettings


def dropout(x: jax.Array, keys: jax.Array | None, place: int, rate: float) -> jax.Array:
    """Takes a key a row, since `nn.Dropout` would repeat one mask on every device."""
    if keys is None or not rate:
        return x

    def draw(key: jax.Array) -> jax.Array:
        return jax.random.bernoulli(jax.random.fold_in(key, place), 1 - rate, x.shape[1:])

    return jnp.where(jax.vmap(draw)(keys), x / (1 - rate), 0)


class Block(nn.Module):
    sizes: BertSettings
    layers: Layers
    number: int

    @nn.compact
    def __call__(self, x: jax.Array, present: jax.Array, keys: jax.Array | None) -> jax.Array:
        sizes, layers, place = self.sizes, self.layers, 1 + 3 * self.number

        def add_and_norm(x: jax.Array, branch: jax.Array, place: int, name: str) -> jax.Array:
            x += dropout(branch, keys, place, sizes.dropout)
            return layers.layer_norm(sizes.epsilon, name=f"{name}_LayerNorm")(x)

        def by_head(name: str) -> jax.Array:
            projected = layers.dense(sizes.width, name=f"attention_self_{name}")(x)
            return projected.reshape(*x.shape[:2], sizes.heads, -1)

        def drop(weights: jax.Array) -> jax.Array:
            return dropout(weights, keys, place, sizes.dropout)

        parts, drops = map(by_head, ("query", "key", "value")), keys is not None and sizes.dropout
        mixed = attend(layers, *parts, present=present, dropout=drop if drops else None)
        mixed = layers.dense(sizes.width, name="attention_output_dense")(mixed.reshape(x.shape))
        x = add_and_norm(x, mixed, place + 1, "attention_output")
        hidden = layers.dense(sizes.feedforward, name="intermediate_dense")(x)
        narrow = DenseWeights(sizes.width, name="output_dense")(sizes.feedforward)
        branch = gelu_dense(hidden.reshape(-1, sizes.feedforward), *narrow).reshape(x.shape)
        return add_and_norm(x, branch, place + 2, "output")


class Bert(nn.Module):
    """Maps tokens, with padding negative, to one vector a text. `keys` turn dropout on."""

    settings: ModelSettings
    layers: Layers

    @nn.compact
    def __call__(self, tokens: jax.Array, keys: jax.Array | None, *, inner: bool = False) -> Any:
        sizes, present = self.settings.bert, tokens >= 0

        def look_up(kind: str, count: int, indices: jax.Array) -> jax.Array:
            start = nn.initializers.normal(0.02)
            return nn.Embed(count, sizes.width, embedding_init=start, name=kind)(indices)

        x = (
            look_up("word", sizes.vocabulary, jnp.maximum(tokens, 0))
            + look_up("position", sizes.positions, jnp.arange(tokens.shape[1])[None])
            + look_up("segment", sizes.segments, jnp.zeros((1, 1), int))
        )
        x = self.layers.layer_norm(sizes.epsilon, name="embeddings_LayerNorm")(x)
        x = dropout(x, keys, 0, sizes.dropout)
        block = nn.remat(Block) if self.settings.remat else Block
        blocks = {}
        for number in range(sizes.depth):
            x = block(sizes, self.layers, number, name=f"encoder_layer_{number}")(x, present, keys)
            blocks[f"layer{number + 1}"] = x
        pre = x[:, 0] if sizes.pooling == "cls" else mean_of_present(x, present)
        return blocks | {"tokens": x, "pre": pre} if inner else pre


def mean_of_present(x: jax.Array, present: jax.Array) -> jax.Array:
    weights = present / jnp.maximum(present.sum(axis=1, keepdims=True), 1)
    return jnp.sum(x * weights[..., None], axis=1)
