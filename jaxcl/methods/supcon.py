"""Supervised contrastive learning (Khosla et al., 2020)."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import jax

from jaxcl import losses
from jaxcl.methods.base import Batch, Method, Outputs
from jaxcl.runtime.settings import TRACED, Positive


class SupCon(Method):
    temperature: Annotated[Positive, TRACED] = 0.2

    num_views: ClassVar[int | None] = None
    uses_labels: ClassVar[bool] = True

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        z1, z2, *more = (view["post"] for view in outputs)
        return losses.supcon(
            z1, z2, batch.labels, *more, temperature=self.temperature, axis_name=batch.axis_name
        )
