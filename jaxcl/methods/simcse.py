"""Unsupervised SimCSE (Gao et al., 2021): two dropout passes of one text are its views."""

import functools
from collections.abc import Sequence
from typing import Annotated, ClassVar

import jax

from jaxcl import losses
from jaxcl.methods.base import Batch, Method, Outputs, over_pairs
from jaxcl.runtime.settings import TRACED, Positive


class SimCSE(Method):
    temperature: Annotated[Positive, TRACED] = 0.05

    num_views: ClassVar[int | None] = None

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        loss = functools.partial(
            losses.info_nce, temperature=self.temperature, axis_name=batch.axis_name
        )
        return over_pairs(loss, outputs)
