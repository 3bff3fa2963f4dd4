"""MoCo v3 (Chen et al., 2021)."""

from typing import Annotated

import jax

from jaxcl import losses
from jaxcl.methods.base import Batch
from jaxcl.methods.predictive import Predictive
from jaxcl.methods.teacher import EmaTeacher
from jaxcl.runtime.settings import TRACED, Positive


class MoCoV3(Predictive, EmaTeacher):
    temperature: Annotated[Positive, TRACED] = 0.2

    def compare(self, predictions: jax.Array, targets: jax.Array, batch: Batch) -> jax.Array:
        loss = losses.info_nce(
            predictions, targets, temperature=self.temperature, axis_name=batch.axis_name
        )
        return 2 * self.temperature * loss
