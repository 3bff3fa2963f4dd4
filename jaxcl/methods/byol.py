"""BYOL (Grill et al., 2020)."""

import jax

from jaxcl import losses
from jaxcl.methods.base import Batch
from jaxcl.methods.predictive import Predictive
from jaxcl.methods.teacher import EmaTeacher


class BYOL(Predictive, EmaTeacher):
    def compare(self, predictions: jax.Array, targets: jax.Array, batch: Batch) -> jax.Array:
        return 2 + 2 * losses.negative_cosine(predictions, targets, axis_name=batch.axis_name)
