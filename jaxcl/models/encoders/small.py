"""A plain four-layer encoder that trains in minutes on a CPU."""

from typing import Any

import flax.linen as nn
import jax

from jaxcl.models.layers import Layers
from jaxcl.models.settings import ModelSettings


class SmallEncoder(nn.Module):
    settings: ModelSettings
    layers: Layers
    stages: tuple[tuple[int, int], ...] = ((32, 1), (64, 2), (128, 2), (128, 2))  # Width, stride.

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, *, inner: bool = False) -> Any:
        blocks = {}
        for number, (width, stride) in enumerate(self.stages, 1):
            x = self.layers.conv(self.settings.channels(width), 3, stride, name=f"conv{number}")(x)
            x = blocks[f"layer{number}"] = nn.relu(
                self.layers.batch_norm(train, name=f"bn{number}")(x)
            )
        pre = x.mean(axis=(1, 2))
        return blocks | {"map": x, "pre": pre} if inner else pre
