"""Supervised training, with the classifier after the head."""

from collections.abc import Sequence
from typing import ClassVar

import flax.linen as nn
import jax

from jaxcl import losses
from jaxcl.methods.base import Batch, Method, Outputs
from jaxcl.models import Layers, ModelSettings, Network


class CrossEntropy(Method):
    num_views: ClassVar[int] = 1
    uses_labels: ClassVar[bool] = True

    def network(self, model: ModelSettings, layers: Layers, num_classes: int) -> nn.Module:
        return Network(model, layers, num_classes)

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        return losses.cross_entropy(outputs[0]["logits"], batch.labels, axis_name=batch.axis_name)
