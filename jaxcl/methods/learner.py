"""A method and a model, sized for a data set: all that is needed to build and run the network."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl.augment import OverlaySettings
from jaxcl.methods.base import Method, Weights
from jaxcl.models import Layers, ModelSettings
from jaxcl.runtime.settings import Settings


class Learner(Settings):
    method: Method
    model: ModelSettings
    overlay: OverlaySettings
    image_size: int
    num_classes: int
    num_examples: int

    def network(self, layers: Layers) -> nn.Module:
        return self.method.network(self.model, layers, self.num_classes)


@jax.jit
def initial_weights(
    learner: Learner, seed: jax.Array | int, encoder: dict[str, Any] | None = None
) -> Weights:
    """Draws random weights, except for the `encoder`'s variables if they are given."""
    images = jnp.zeros((1, learner.image_size, learner.image_size, 3))
    variables = dict(learner.network(Layers()).init(jax.random.key(seed), images))
    for kind, tree in (encoder or {}).items():
        variables[kind]["encoder"] = tree
    weights = Weights(variables["params"], variables.get("batch_stats", {}), {})
    # The step donates every buffer, so the extra state must not share one with the parameters.
    extra = jax.tree.map(jnp.copy, learner.method.init(weights, learner.num_examples))
    return weights._replace(extra=extra)
