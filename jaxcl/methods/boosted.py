"""Boosted contrastive learning (Zhou et al., 2022): examples that stay hard get stronger views."""

from typing import Annotated, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl import losses
from jaxcl.augment.randaugment import random_operation
from jaxcl.losses.batch import gather, global_mean
from jaxcl.methods.base import Batch, Method, Outcome, Weights, forward
from jaxcl.runtime.settings import TRACED, Positive, Probability

_UNSEEN = -1.0  # No loss is negative.


class Boosted(Method):
    temperature: Annotated[Positive, TRACED] = 0.2
    loss_memory: Annotated[Probability, TRACED] = 0.97

    num_views: ClassVar[int | None] = None
    needs_images: ClassVar[bool] = True

    def init(self, network: nn.Module, weights: Weights, num_examples: int) -> Any:
        return {"losses": jnp.full(num_examples, _UNSEEN, "f"), "boosts": jnp.zeros(num_examples)}

    def loss(self, network: nn.Module, weights: Weights, batch: Batch) -> tuple[jax.Array, Outcome]:
        boosts = weights.extra["boosts"][batch.indices]
        views = [
            jax.vmap(random_operation)(view, keys, boosts, (10 + 20 * boosts) / 30)
            for view, keys in zip(batch.views, batch.view_keys(), strict=True)
        ]
        outputs, batch_stats = forward(network, weights.variables, batch.replace(views=views))
        embeddings = (view["post"] for view in outputs)
        each = losses.nt_xent_per_example(
            *embeddings, temperature=self.temperature, axis_name=batch.axis_name
        )
        extra = weights.extra | {"losses": self._remember(weights.extra["losses"], each, batch)}
        return global_mean(each, batch.axis_name), Outcome(batch_stats, extra, {})

    def _remember(self, running: jax.Array, each: jax.Array, batch: Batch) -> jax.Array:
        rows, now = gather(batch.indices, batch.axis_name), gather(each, batch.axis_name)
        mixed = self.loss_memory * running[rows] + (1 - self.loss_memory) * now
        # A row may come twice in a batch. Unlike `set`, `max` then agrees on every device.
        return running.at[rows].set(0).at[rows].max(jnp.where(running[rows] < 0, now, mixed))

    def after_epoch(self, weights: Weights) -> Any:
        running = weights.extra["losses"]
        seen = running >= 0
        excess = jnp.where(seen, running - running.mean(where=seen), 0)
        boosts = 0.5 + 0.5 * excess / jnp.maximum(jnp.abs(excess).max(), 1e-12)
        return weights.extra | {"boosts": jnp.where(seen, boosts, 0)}
