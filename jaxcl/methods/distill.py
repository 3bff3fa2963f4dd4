"""Distillation from a frozen model, with no labels, by the similarities within a batch."""

from typing import Annotated, ClassVar

import flax.linen as nn
import jax
from pydantic import Field

from jaxcl import losses
from jaxcl.methods.base import Batch, Method, Outcome, Weights, average, forward
from jaxcl.runtime.settings import INCIDENTAL, TRACED, Positive


class Distill(Method):
    teacher: Annotated[str, Field(min_length=1), INCIDENTAL]  # Identified by its content.
    temperature: Annotated[Positive, TRACED] = 0.1

    num_views: ClassVar[int | None] = None
    needs_images: ClassVar[bool] = True

    def frozen_models(self) -> dict[str, str]:
        return {"teacher": self.teacher}

    def loss(self, network: nn.Module, weights: Weights, batch: Batch) -> tuple[jax.Array, Outcome]:
        outputs, batch_stats = forward(network, weights.variables, batch)
        taught = (batch.frozen["teacher"](view, network.layers) for view in batch.views)
        loss = average(
            losses.similarity_divergence(
                ours["post"], theirs["pre"], temperature=self.temperature, axis_name=batch.axis_name
            )
            for ours, theirs in zip(outputs, taught, strict=True)
        )
        return loss, Outcome(batch_stats, weights.extra, {})
