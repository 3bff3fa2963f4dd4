"""Cross-distillation (Meng et al., 2023)."""

from collections.abc import Sequence
from typing import Annotated

import jax

from jaxcl.methods.barlow_twins import BarlowTwins
from jaxcl.methods.base import Batch, Outputs, over_pairs
from jaxcl.runtime.settings import TRACED, NonNegative, Probability

Pair = Sequence[jax.Array]  # Embeddings of views A and B.


class XD(BarlowTwins):
    """Also matches each embedding to the other branch's embedding of the same view."""

    alpha: Annotated[Probability, TRACED] = 0.95
    diagonal_weight: Annotated[NonNegative, TRACED] = 1.0

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        # Alone, both branches are one network.
        return over_pairs(lambda *pair: self.distil(pair, pair, batch), outputs)

    def distil(self, embeddings: Pair, teachers: Pair, batch: Batch) -> jax.Array:
        pairs = zip(embeddings, jax.lax.stop_gradient(teachers), strict=True)
        cross = sum(self.twins(z, teacher, batch, self.diagonal_weight) for z, teacher in pairs) / 2
        between_views = self.twins(embeddings[0], embeddings[1], batch)
        return self.alpha * between_views + (1 - self.alpha) * cross
