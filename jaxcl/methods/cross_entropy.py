"""Supervised training, with the classifier after the head."""

from collections.abc import Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax

from jaxcl import losses
from jaxcl.methods.base import Batch, Method, Outputs, Weights
from jaxcl.models import Layers, ModelSettings, Network


class CrossEntropy(Method):
    num_views: ClassVar[int | None] = 1
    uses_labels: ClassVar[bool] = True

    def network(self, model: ModelSettings, layers: Layers, num_classes: int) -> nn.Module:
        def classify(outputs: Outputs, layers: Layers, train: bool) -> Outputs:
            return {"logits": layers.dense(num_classes, name="classifier")(outputs["post"])}

        return Network(model, layers, classify)

    def embed(self, network: nn.Module, weights: Weights) -> tuple[nn.Module, dict[str, Any]]:
        return network, weights.variables  # With its logits, by which fine-tuning is scored.

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        return losses.cross_entropy(outputs[0]["logits"], batch.labels, axis_name=batch.axis_name)
