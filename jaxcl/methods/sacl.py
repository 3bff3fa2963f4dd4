"""Slimmed asymmetrical contrastive learning (Meng et al., 2023).

View A goes through a wide supernet, and view B through the slim network inside it.
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from pydantic import Field

from jaxcl import losses
from jaxcl.methods.barlow_twins import BarlowTwins
from jaxcl.methods.base import Batch, Outcome, Weights, forward
from jaxcl.methods.xd import XD, Pair
from jaxcl.models import Layers, ModelSettings, Network
from jaxcl.models.batch_norm import NORM_MOMENTUM
from jaxcl.models.slimming import Channels, Slimming
from jaxcl.runtime.settings import TRACED, NonNegative


class SACL(BarlowTwins):
    host_width: Annotated[float, Field(gt=1)] = 2.0

    num_views: ClassVar[int | None] = 2
    needs_images: ClassVar[bool] = True

    def network(self, model: ModelSettings, layers: Layers, num_classes: int) -> nn.Module:
        return Network(model, layers, widening=self.host_width)

    def init(self, network: nn.Module, weights: Weights, num_examples: int) -> Any:
        slimming = Slimming.of(network)
        channels = slimming.choose(weights.params)
        stats = slimming.gather(weights.batch_stats, channels)
        return {"channels": channels, "batch_stats": stats, "age": jnp.int32(0)}

    def slim(self, supernet: nn.Module, params: Any, channels: Channels) -> tuple[nn.Module, Any]:
        return supernet.clone(widening=1), Slimming.of(supernet).gather(params, channels)

    def combine(self, embeddings: Pair, teach: Callable[[], Pair], batch: Batch) -> jax.Array:
        return self.twins(embeddings[0], embeddings[1], batch)

    def loss(self, network: nn.Module, weights: Weights, batch: Batch) -> tuple[jax.Array, Outcome]:
        extra, fixed = weights.extra, jax.lax.stop_gradient(weights.params)
        # Channels change just before a step, so a checkpoint's statistics always belong to them.
        choose, age = Slimming.of(network).choose, extra["age"]
        channels = jax.lax.cond(age == 0, choose, lambda _: extra["channels"], fixed)
        module, params = self.slim(network, weights.params, channels)
        supernet = network, weights.variables
        slim = module, {"params": params, "batch_stats": extra["batch_stats"]}

        def run(module: nn.Module, variables: Any, view: int) -> tuple[jax.Array, Any]:
            (outputs,), stats = forward(module, variables, batch, [view])
            return outputs["post"], stats

        def teach() -> Pair:
            branches = enumerate((slim, supernet))
            return [run(m, jax.lax.stop_gradient(v), view)[0] for view, (m, v) in branches]

        (za, supernet_stats), (zb, slim_stats) = run(*supernet, 0), run(*slim, 1)
        stats = _restarted(extra["batch_stats"], slim_stats, age)
        extra = {"channels": channels, "batch_stats": stats, "age": age + 1}
        return self.combine([za, zb], teach, batch), Outcome(supernet_stats, extra, {})

    def after_epoch(self, weights: Weights) -> Any:
        return weights.extra | {"age": jnp.int32(0)}

    def embed(self, network: nn.Module, weights: Weights) -> tuple[nn.Module, dict[str, Any]]:
        module, params = self.slim(network, weights.params, weights.extra["channels"])
        return module, {"params": params, "batch_stats": weights.extra["batch_stats"]}


class SACLXD(SACL, XD):
    def combine(self, embeddings: Pair, teach: Callable[[], Pair], batch: Batch) -> jax.Array:
        return self.distil(embeddings, teach(), batch)


class SACLLog(SACL):
    """Distils with the negative-log loss, which the paper's supplement reports as worse."""

    gamma: Annotated[NonNegative, TRACED] = 1e-4

    def combine(self, embeddings: Pair, teach: Callable[[], Pair], batch: Batch) -> jax.Array:
        pairs = zip(embeddings, teach(), strict=True)
        cross = sum(losses.negative_log(z, t, axis_name=batch.axis_name) for z, t in pairs) / 2
        return super().combine(embeddings, teach, batch) + self.gamma * cross


def _restarted(before: Any, after: Any, age: jax.Array) -> Any:
    """Makes running statistics a plain mean for the first steps with new channels."""
    usual = 1 - NORM_MOMENTUM
    speedup = jnp.maximum(1 / (age + 1), usual) / usual
    return jax.tree.map(lambda old, new: old + speedup * (new - old), before, after)
