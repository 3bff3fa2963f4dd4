"""SimCLR (Chen et al., 2020)."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import jax

from jaxcl import losses
from jaxcl.methods.base import Batch, Method, Outputs
from jaxcl.runtime.settings import TRACED, Positive


class SimCLR(Method):
    temperature: Annotated[Positive, TRACED] = 0.2

    num_views: ClassVar[int | None] = None

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        views = (view["post"] for view in outputs)
        return losses.nt_xent(*views, temperature=self.temperature, axis_name=batch.axis_name)
