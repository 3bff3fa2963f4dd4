"""What a step reads, and what it changes."""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.training.dynamic_scale import DynamicScale

from jaxcl.augment import ViewPair
from jaxcl.methods import Weights
from jaxcl.methods.model import ModelSpec, initial_weights
from jaxcl.models.kernels import KernelSettings
from jaxcl.runtime.settings import TRACED, Settings
from jaxcl.train.optimizers import OptimizerSettings, make_optimizer


class StepConfig(Settings):
    """All that decides a step. Its pytree leaves are the numbers that need no new compilation."""

    spec: ModelSpec
    views: ViewPair
    optimizer: OptimizerSettings
    kernels: KernelSettings = KernelSettings()
    seed: Annotated[int, TRACED]
    total_steps: Annotated[int, TRACED]
    warmup_steps: Annotated[int, TRACED]
    steps_per_epoch: Annotated[int, TRACED]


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
