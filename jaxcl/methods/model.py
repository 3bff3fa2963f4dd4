"""A method and a model, sized for a data set: all that is needed to build and run the network."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl.augment import OverlaySettings
from jaxcl.methods.base import Method, Weights
from jaxcl.models import Layers, ModelSettings
from jaxcl.runtime.settings import Settings


class ModelSpec(Settings):
    method: Method
    model: ModelSettings
    overlay: OverlaySettings
    image_size: int
    max_tokens: int | None  # Only for text.
    num_classes: int
    num_examples: int

    def network(self, layers: Layers) -> nn.Module:
        return self.method.network(self.model, layers, self.num_classes)

    def blank_inputs(self) -> jax.Array:
        """Gives a batch of one example, of the shape and type that the network takes."""
        if self.max_tokens:
            return jnp.zeros((1, self.max_tokens), jnp.int32)
        return jnp.zeros((1, self.image_size, self.image_size, 3))


@jax.jit
def initial_weights(
    spec: ModelSpec, seed: jax.Array | int, encoder: dict[str, Any] | None = None
) -> Weights:
    """Draws random weights, except for the `encoder`'s variables if they are given."""
    network = spec.network(Layers())
    variables = dict(network.init(jax.random.key(seed), spec.blank_inputs()))
    for kind, tree in (encoder or {}).items():
        variables[kind]["encoder"] = tree
    weights = Weights(variables["params"], variables.get("batch_stats", {}), {})
    # The step donates every buffer, so the extra state must not share one with the parameters.
    extra = jax.tree.map(jnp.copy, spec.method.init(network, weights, spec.num_examples))
    return weights._replace(extra=extra)
