"""What methods share in which each view predicts the other's embedding."""

from collections.abc import Sequence
from typing import Annotated, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxcl.methods.base import Batch, Method, Outcome, Outputs, Weights, forward
from jaxcl.models import Layers, ModelSettings, Network
from jaxcl.runtime.settings import TRACED, Count, Probability


class Predictive(Method):
    predictor_width: Count = 512

    def network(self, model: ModelSettings, layers: Layers, num_classes: int) -> nn.Module:
        return Network(model, layers, predictor_width=self.predictor_width)

    def compare(self, predictions: jax.Array, targets: jax.Array, batch: Batch) -> jax.Array:
        """Gives the loss in one direction. The two directions are added."""
        raise NotImplementedError

    def both_ways(
        self, outputs: Sequence[Outputs], targets: Sequence[Outputs], batch: Batch
    ) -> jax.Array:
        first, second = (jax.lax.stop_gradient(view["post"]) for view in targets)
        loss = self.compare(outputs[0]["prediction"], second, batch)
        return loss + self.compare(outputs[1]["prediction"], first, batch)

    def embed(self, network: nn.Module, weights: Weights) -> tuple[nn.Module, dict[str, Any]]:
        return network.clone(predictor_width=0), weights.variables


class MovingTarget(Predictive):
    """The targets come from a moving average of the network, whose decay rises to 1."""

    target_decay: Annotated[Probability, TRACED] = 0.99

    def init(self, network: nn.Module, weights: Weights, num_examples: int) -> Any:
        return {name: part for name, part in weights.params.items() if name != "predictor"}

    def loss(self, network: nn.Module, weights: Weights, batch: Batch) -> tuple[jax.Array, Outcome]:
        outputs, batch_stats = forward(network, weights.variables, batch)
        average = weights._replace(params=weights.extra)
        targets, _ = forward(*self.embed(network, average), batch)
        return self.both_ways(outputs, targets, batch), Outcome(batch_stats, weights.extra, {})

    def after_step(self, weights: Weights, progress: jax.Array) -> Any:
        rate = (1 - self.target_decay) * (1 + jnp.cos(jnp.pi * progress)) / 2
        online = {name: weights.params[name] for name in weights.extra}
        return optax.incremental_update(online, weights.extra, rate)
