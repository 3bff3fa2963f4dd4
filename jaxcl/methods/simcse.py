"""Unsupervised SimCSE (Gao et al., 2021): two dropout passes of one text are its views."""

from collections.abc import Sequence
from typing import Annotated

import jax

from jaxcl import losses
from jaxcl.methods.base import Batch, Method, Outputs
from jaxcl.runtime.settings import TRACED, Positive


class SimCSE(Method):
    temperature: Annotated[Positive, TRACED] = 0.05

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        z1, z2 = (view["post"] for view in outputs)
        return losses.info_nce(z1, z2, temperature=self.temperature, axis_name=batch.axis_name)
