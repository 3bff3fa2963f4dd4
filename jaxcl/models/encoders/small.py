"""A plain four-layer encoder that trains in minutes on a CPU."""

import flax.linen as nn
import jax

from jaxcl.models.layers import Layers
from jaxcl.models.settings import ModelSettings


class SmallEncoder(nn.Module):
    settings: ModelSettings
    layers: Layers
    stages: tuple[tuple[int, int], ...] = ((32, 1), (64, 2), (128, 2), (128, 2))  # Width, stride.

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        for number, (width, stride) in enumerate(self.stages, 1):
            x = self.layers.conv(self.settings.channels(width), 3, stride, name=f"conv{number}")(x)
            x = nn.relu(self.layers.batch_norm(train, name=f"bn{number}")(x))
        return x.mean(axis=(1, 2))
