"""What methods share in which each view predicts the others' embeddings."""

from collections.abc import Sequence
from typing import ClassVar

import jax

from jaxcl.methods.base import Batch, Method, Outputs, average
from jaxcl.methods.teacher import across_views
from jaxcl.models import Layers
from jaxcl.models.heads import Predictor
from jaxcl.runtime.settings import Count


class Predictive(Method):
    """The targets are the largest views' embeddings: a teacher's, or else the network's own."""

    predictor_width: Count = 512

    num_views: ClassVar[int | None] = None
    teacher_has_heads: ClassVar[bool] = False

    def heads(self, outputs: Outputs, layers: Layers, train: bool) -> Outputs:
        predictor = Predictor(layers, self.predictor_width, name="predictor")
        return {"prediction": predictor(outputs["post"], train)}

    def compare(self, predictions: jax.Array, targets: jax.Array, batch: Batch) -> jax.Array:
        """Gives the loss in one direction. A pair's two directions are added."""
        raise NotImplementedError

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        targets = batch.teacher or {view: outputs[view] for view in batch.largest_views}
        pairs = across_views(outputs, jax.lax.stop_gradient(targets))
        return 2 * average(self.compare(p["prediction"], t["post"], batch) for p, t in pairs)
