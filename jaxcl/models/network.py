"""An encoder, its head and, for some methods, a classifier or a predictor."""

import dataclasses
import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl.models.encoders import mobile
from jaxcl.models.encoders.bert import Bert
from jaxcl.models.encoders.resnet import ResNet
from jaxcl.models.encoders.small import SmallEncoder
from jaxcl.models.encoders.vit import ViT
from jaxcl.models.heads import Head, Predictor
from jaxcl.models.layers import Layers
from jaxcl.models.settings import ModelSettings
from jaxcl.runtime.parts import find_part

# Each is built from (settings, layers), and maps (images, train) to (N, features).
# One for text takes (tokens, keys), with a random key a row in training and None otherwise.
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


class Network(nn.Module):
    """Maps images in [0, 1], or tokens, to float32 `pre`, the head's layers and any `logits`."""

    settings: ModelSettings
    layers: Layers = Layers()
    num_classes: int = 0
    predictor_width: int = 0
    widening: float = 1  # Of the encoder, as the supernet of a slim network.

    @nn.compact
    def __call__(
        self, inputs: jax.Array, train: bool = False, keys: jax.Array | None = None
    ) -> dict[str, jax.Array]:
        settings = self.settings
        layers = dataclasses.replace(self.layers, norm_group=settings.batch_norm_group)
        build = find_part("model.encoder", settings.encoder, ENCODERS)
        widened = settings.replace(width=settings.width * self.widening)
        encoder = build(widened, layers, name="encoder")
        if inputs.ndim == 2:
            pre = encoder(inputs, keys).astype(jnp.float32)
        else:
            mean, std = jnp.array([settings.pixel_mean, settings.pixel_std]).reshape(2, 1, 1, 1, 3)
            images = ((inputs - mean) / std).astype(layers.dtype)
            pre = encoder(images, train).astype(jnp.float32)
        outputs = {"pre": pre, **Head(settings, layers, name="head")(pre, train)}
        if self.num_classes:
            classifier = layers.dense(self.num_classes, name="classifier")
            outputs["logits"] = classifier(outputs["post"])
        if self.predictor_width:
            predictor = Predictor(layers, self.predictor_width, name="predictor")
            outputs["prediction"] = predictor(outputs["post"], train)
        return {name: output.astype(jnp.float32) for name, output in outputs.items()}
