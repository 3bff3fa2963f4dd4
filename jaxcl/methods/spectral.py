"""Spectral contrastive learning (HaoChen et al., 2021)."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import jax

from jaxcl import losses
from jaxcl.methods.base import Batch, Method, Outputs, over_pairs
from jaxcl.runtime.settings import TRACED, Positive


class Spectral(Method):
    """Embeddings are scaled to a squared length of `mu`, which bounds the loss."""

    mu: Annotated[Positive, TRACED] = 3.0

    num_views: ClassVar[int | None] = None

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        def loss(*pair: jax.Array) -> jax.Array:
            z1, z2 = (self.mu**0.5 * losses.l2_normalize(z) for z in pair)
            return losses.spectral(z1, z2, axis_name=batch.axis_name)

        return over_pairs(loss, outputs)
