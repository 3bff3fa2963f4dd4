"""ResNets (He et al., 2016), laid out and named as torchvision's are."""

from typing import Any

import flax.linen as nn
import jax

from jaxcl.models.conv_norm import conv_norm, norm_relu_pool
from jaxcl.models.layers import Layers
from jaxcl.models.settings import ModelSettings


class Block(nn.Module):
    layers: Layers
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        layers, width, stride, shortcut = self.layers, self.width, self.stride, x
        if self.bottleneck:
            convolutions = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        else:
            convolutions = [(width, 3, stride), (width, 3, 1)]
        if stride > 1 or x.shape[-1] != convolutions[-1][0]:
            conv = layers.conv(convolutions[-1][0], 1, stride, name="downsample_0")
            shortcut = conv_norm(conv, layers.batch_norm(train, name="downsample_1"), x)
        for number, convolution in enumerate(convolutions, 1):
            conv = layers.conv(*convolution, name=f"conv{number}")
            norm = layers.batch_norm(train, name=f"bn{number}")
            x = conv_norm(conv, norm, x, nn.relu, shortcut if number == len(convolutions) else None)
        return x


class ResNet(nn.Module):
    settings: ModelSettings
    layers: Layers
    depths: tuple[int, ...]
    bottleneck: bool = False
    first_width: int = 64

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, *, inner: bool = False) -> Any:
        large = self.settings.stem == "large"
        width = self.settings.channels(self.first_width)
        size, stride = (7, 2) if large else (3, 1)
        conv = self.layers.conv(width, size, stride, name="conv1")
        norm = self.layers.batch_norm(train, name="bn1")
        x = (
            norm_relu_pool(self.layers, norm, conv(x))
            if large
            else conv_norm(conv, norm, x, nn.relu)
        )

        block = nn.remat(Block, static_argnums=2) if self.settings.remat else Block
        blocks = {}
        for stage, depth in enumerate(self.depths):
            width = self.settings.channels(self.first_width * 2**stage)
            for place in range(depth):
                stride = 2 if stage > 0 and place == 0 else 1
                name = f"layer{stage + 1}_{place}"
                x = block(self.layers, width, stride, self.bottleneck, name=name)(x, train)
            blocks[f"layer{stage + 1}"] = x
        pre = x.mean(axis=(1, 2))
        return blocks | {"map": x, "pre": pre} if inner else pre
