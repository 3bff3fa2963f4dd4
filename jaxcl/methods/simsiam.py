"""SimSiam (Chen and He, 2021)."""

import jax

from jaxcl import losses
from jaxcl.methods.base import Batch
from jaxcl.methods.predictive import Predictive


class SimSiam(Predictive):
    def compare(self, predictions: jax.Array, targets: jax.Array, batch: Batch) -> jax.Array:
        return losses.negative_cosine(predictions, targets, axis_name=batch.axis_name) / 2
