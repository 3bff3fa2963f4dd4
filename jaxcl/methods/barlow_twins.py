"""Barlow Twins (Zbontar et al., 2021)."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import chex
import jax

from jaxcl import losses
from jaxcl.methods.base import Batch, Method, Outputs, over_pairs
from jaxcl.runtime.settings import TRACED, NonNegative


class BarlowTwins(Method):
    off_diagonal_weight: Annotated[NonNegative, TRACED] = 0.0051

    num_views: ClassVar[int | None] = None

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        return over_pairs(lambda z1, z2: self.twins(z1, z2, batch), outputs)

    def twins(
        self, z1: jax.Array, z2: jax.Array, batch: Batch, diagonal_weight: chex.Numeric = 1.0
    ) -> jax.Array:
        return losses.barlow_twins(
            z1,
            z2,
            off_diagonal_weight=self.off_diagonal_weight,
            diagonal_weight=diagonal_weight,
            axis_name=batch.axis_name,
        )
