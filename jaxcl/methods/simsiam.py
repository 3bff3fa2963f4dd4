"""SimSiam (Chen and He, 2021)."""

from collections.abc import Sequence

import jax

from jaxcl import losses
from jaxcl.methods.base import Batch, Outputs
from jaxcl.methods.predictive import Predictive


class SimSiam(Predictive):
    def compare(self, predictions: jax.Array, targets: jax.Array, batch: Batch) -> jax.Array:
        return losses.negative_cosine(predictions, targets, axis_name=batch.axis_name) / 2

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        return self.both_ways(outputs, outputs, batch)
