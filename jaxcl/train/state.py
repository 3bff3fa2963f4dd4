"""What a step reads, and what it changes."""

from typing import Annotated, Any, NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
import optax
from flax.training.dynamic_scale import DynamicScale

from jaxcl.augment import ViewGroup, ViewGroups
from jaxcl.methods import Weights
from jaxcl.methods.model import ModelSpec, initial_weights
from jaxcl.models.kernels import KernelSettings
from jaxcl.runtime.settings import TRACED, Settings
from jaxcl.train.optimizers import OptimizerSettings, make_optimizer
from jaxcl.train.schedules import Schedule, scheduled


class StepConfig(Settings):
    """All that decides a step. Its pytree leaves are the numbers that need no new compilation."""

    spec: ModelSpec
    views: ViewGroups
    optimizer: OptimizerSettings
    kernels: KernelSettings = KernelSettings()
    seed: Annotated[int, TRACED]
    total_steps: Annotated[int, TRACED]
    warmup_steps: Annotated[int, TRACED]
    steps_per_epoch: Annotated[int, TRACED]
    schedules: tuple[Schedule, ...] = ()
    phase: int = 0  # Each has its own sizes of views, and so its own program.

    @property
    def view_groups(self) -> tuple[ViewGroup, ...]:
        return self.views.in_phase(self.phase, self.spec.image_size, self.spec.method.num_views)

    def progress_at(self, step: chex.Numeric) -> jax.Array:
        """Runs from 0 at the first update to 1 at the last."""
        last = self.total_steps - 1
        return jnp.where(step < last, step / jnp.maximum(last, 1), 1.0)

    def at(self, step: chex.Numeric) -> Self:
        """Gives each scheduled number the value that it has in that update."""
        schedules, progress = self.schedules, self.progress_at(step)
        now = scheduled(self, schedules, progress)
        return now.replace(spec=scheduled(self.spec, schedules, progress))

    def scheduled_values(self) -> dict[str, jax.Array]:
        homes = {name: home for home in (self, self.spec) for name, _ in home}
        return {s.key: homes[s.key.partition(".")[0]].value_at(s.key) for s in self.schedules}


class Progress(NamedTuple):
    """What resuming needs beside the weights."""

    step: jax.Array  # Updates so far.
    optimizer: optax.OptState
    loss_scale: jax.Array  # These two change only in float16.
    steps_since_overflow: jax.Array


class TrainState(NamedTuple):
    weights: Weights
    progress: Progress


@jax.jit
def initial_state(step_config: StepConfig, encoder: dict[str, Any] | None = None) -> TrainState:
    weights = initial_weights(step_config.spec, step_config.seed, encoder)
    optimizer = make_optimizer(step_config.optimizer, 1.0).init(weights.params)
    scale = jnp.float32(DynamicScale().scale)
    return TrainState(weights, Progress(jnp.int32(0), optimizer, scale, jnp.int32(0)))
