"""An encoder (backbone), its projection head, and any heads that a method adds."""

import dataclasses
import functools
import inspect
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl.models.encoders import mobile
from jaxcl.models.encoders.bert import Bert
from jaxcl.models.encoders.resnet import ResNet
from jaxcl.models.encoders.small import SmallEncoder
from jaxcl.models.encoders.vit import ViT
from jaxcl.models.heads import Head
from jaxcl.models.layers import Layers
from jaxcl.models.settings import ModelSettings
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.parts import find_part

# Each is built from (settings, layers), and maps (images, train) to (N, features).
# One for text takes (tokens, keys), with a random key a row in training and None otherwise.
# With `inner=True`, one gives a dict: `pre`, its blocks by name, and its `map` or `tokens`.
ENCODERS: dict[str, Callable[..., nn.Module]] = {
    "small": SmallEncoder,
    "resnet18": functools.partial(ResNet, depths=(2, 2, 2, 2)),
    "resnet20": functools.partial(ResNet, depths=(3, 3, 3), first_width=16),
    "resnet34": functools.partial(ResNet, depths=(3, 4, 6, 3)),
    "resnet50": functools.partial(ResNet, depths=(3, 4, 6, 3), bottleneck=True),
    "mobilenet_v1": functools.partial(mobile.MobileEncoder, design=mobile.MOBILENET_V1),
    "mobilenet_v3_small": functools.partial(mobile.MobileEncoder, design=mobile.MOBILENET_V3_SMALL),
    "mobilenet_v3_large": functools.partial(mobile.MobileEncoder, design=mobile.MOBILENET_V3_LARGE),
    "efficientnet_b0": functools.partial(mobile.MobileEncoder, design=mobile.EFFICIENTNET_B0),
    "vit_tiny": functools.partial(ViT, heads=3),
    "vit_small": functools.partial(ViT, heads=6),
    "vit_base": functools.partial(ViT, heads=12),
    "bert": Bert,
}


Outputs = dict[str, jax.Array]


class Network(nn.Module):
    """Maps images in [0, 1], or tokens, to float32 `pre` and the outputs of every head."""

    settings: ModelSettings
    layers: Layers = Layers()
    heads: Callable[[Outputs, Layers, bool], Outputs] | None = None
    inner: bool = False  # Whether to give the encoder's inner outputs too.
    widening: float = 1  # Of the encoder, as the supernet of a slim network.

    @nn.compact
    def __call__(
        self, inputs: jax.Array, train: bool = False, keys: jax.Array | None = None
    ) -> Outputs:
        settings, is_text = self.settings, inputs.ndim == 2
        layers = dataclasses.replace(self.layers, norm_group=settings.batch_norm_group)
        if not is_text:  # A run has left nothing open. Only a network that is built by hand has.
            settings = settings.for_images(inputs.shape[1], inputs.shape[3])
            mean, std = jnp.array([settings.pixel_mean, settings.pixel_std])[:, None, None, None]
            inputs = ((inputs - mean) / std).astype(layers.dtype)
        build = find_part("model.encoder", settings.encoder, ENCODERS)
        widened = settings.replace(width=settings.width * self.widening)
        encoder = build(widened, layers, name="encoder")
        if self.inner and "inner" not in inspect.signature(encoder.__call__).parameters:
            raise JaxclError(f"model.encoder {settings.encoder} names no blocks: add `inner` to it")
        mode = keys if is_text else train
        outputs = (
            encoder(inputs, mode, inner=True) if self.inner else {"pre": encoder(inputs, mode)}
        )
        outputs["pre"] = outputs["pre"].astype(jnp.float32)
        outputs |= Head(settings, layers, name="head")(outputs["pre"], train)
        outputs |= self.heads(outputs, layers, train) if self.heads else {}
        return {name: output.astype(jnp.float32) for name, output in outputs.items()}
