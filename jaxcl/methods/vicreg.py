"""VICReg (Bardes et al., 2022)."""

import functools
from collections.abc import Sequence
from typing import Annotated, ClassVar

import jax

from jaxcl import losses
from jaxcl.methods.base import Batch, Method, Outputs, over_pairs
from jaxcl.runtime.settings import TRACED, NonNegative


class VICReg(Method):
    invariance_weight: Annotated[NonNegative, TRACED] = 25.0
    variance_weight: Annotated[NonNegative, TRACED] = 25.0
    covariance_weight: Annotated[NonNegative, TRACED] = 1.0

    num_views: ClassVar[int | None] = None

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        loss = functools.partial(
            losses.vicreg,
            invariance_weight=self.invariance_weight,
            variance_weight=self.variance_weight,
            covariance_weight=self.covariance_weight,
            axis_name=batch.axis_name,
        )
        return over_pairs(loss, outputs)
