"""An encoder, its head and, for supervised training, a classifier."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl.models.heads import Head
from jaxcl.models.layers import Layers
from jaxcl.models.resnet import ResNet
from jaxcl.models.settings import ModelSettings
from jaxcl.models.small import SmallEncoder
from jaxcl.runtime.parts import find_part

# Each is built from (settings, layers), and maps (images, train) to (N, features).
ENCODERS: dict[str, Callable[..., nn.Module]] = {
    "small": SmallEncoder,
    "resnet18": functools.partial(ResNet, depths=(2, 2, 2, 2)),
    "resnet20": functools.partial(ResNet, depths=(3, 3, 3), first_width=16),
    "resnet34": functools.partial(ResNet, depths=(3, 4, 6, 3)),
    "resnet50": functools.partial(ResNet, depths=(3, 4, 6, 3), bottleneck=True),
}


class Network(nn.Module):
    """Maps images in [0, 1] to float32 `pre`, each layer of the head, `post` and any `logits`."""

    settings: ModelSettings
    layers: Layers = Layers()
    num_classes: int = 0

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> dict[str, jax.Array]:
        settings = self.settings
        mean, std = jnp.array([settings.pixel_mean, settings.pixel_std]).reshape(2, 1, 1, 1, 3)
        images = ((images - mean) / std).astype(self.layers.dtype)
        encoder = find_part("model.encoder", settings.encoder, ENCODERS)
        pre = encoder(settings, self.layers, name="encoder")(images, train).astype(jnp.float32)
        outputs = {"pre": pre, **Head(settings, self.layers, name="head")(pre, train)}
        if self.num_classes:
            classifier = self.layers.dense(self.num_classes, name="classifier")
            outputs["logits"] = classifier(outputs["post"])
        return {name: output.astype(jnp.float32) for name, output in outputs.items()}
