"""A model: a method and a network sized for a data set, with or without weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl.augment import OverlaySettings
from jaxcl.methods.base import Method, Outputs, Weights
from jaxcl.models import Layers, ModelSettings, Network
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.settings import Settings


class ModelSpec(Settings):
    """All that is needed to build the network."""

    method: Method
    model: ModelSettings
    overlay: OverlaySettings
    image_size: int
    channels: int
    max_tokens: int | None  # Only for text.
    num_classes: int
    num_examples: int

    def network(self, layers: Layers) -> nn.Module:
        return self.method.network(self.model, layers, self.num_classes)

    def blank_inputs(self, size: int | None = None) -> jax.Array:
        """Gives a batch of one example, of the shape and type that the network takes."""
        if self.max_tokens:
            return jnp.zeros((1, self.max_tokens), jnp.int32)
        return jnp.zeros((1, *[size or self.image_size] * 2, self.channels))


class Model(NamedTuple):
    """A trained model, from a run or from pretrained weights. It can be passed to `jax.jit`."""

    spec: ModelSpec
    weights: Weights

    def __call__(self, inputs: jax.Array, layers: Layers, *, inner: bool = False) -> Outputs:
        """Embeds images in [0, 1], or tokens. `inner` adds the encoder's tokens, map and blocks."""
        network, variables = self.spec.method.embed(self.spec.network(layers), self.weights)
        if inner and not isinstance(network, Network):
            raise JaxclError(f"the network of method {self.spec.method.name!r} names no blocks")
        network = network.clone(inner=True) if inner else network
        return cast(Outputs, network.apply(variables, inputs))

    @property
    def encoder_variables(self) -> dict[str, Any]:
        return encoder_of(self.spec.method.embed(self.spec.network(Layers()), self.weights)[1])


def encoder_of(variables: Mapping[str, Any]) -> dict[str, Any]:
    return {kind: tree["encoder"] for kind, tree in variables.items() if "encoder" in tree}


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
