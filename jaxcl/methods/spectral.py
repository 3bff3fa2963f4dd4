"""Spectral contrastive learning (HaoChen et al., 2021)."""

from collections.abc import Sequence
from typing import Annotated

import jax

from jaxcl import losses
from jaxcl.methods.base import Batch, Method, Outputs
from jaxcl.runtime.settings import TRACED, Positive


class Spectral(Method):
    """Embeddings are scaled to a squared length of `mu`, which bounds the loss."""

    mu: Annotated[Positive, TRACED] = 3.0

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        z1, z2 = (self.mu**0.5 * losses.l2_normalize(view["post"]) for view in outputs)
        return losses.spectral(z1, z2, axis_name=batch.axis_name)
