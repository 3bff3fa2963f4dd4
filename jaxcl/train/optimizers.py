"""LARS, SGD and AdamW, with linear warm-up and cosine decay."""

from typing import Annotated, Any, Literal

import chex
import jax
import jax.numpy as jnp
import optax
from pydantic import Field

from jaxcl.runtime.settings import TRACED, NonNegative, Positive, Settings

_REFERENCE_BATCH = 256
_PARTS = 256


class OptimizerSettings(Settings):
    name: Literal["lars", "sgd", "adamw"] = "adamw"
    learning_rate: Annotated[Positive, TRACED] = 3e-3
    rate_scaling: Literal["none", "linear", "sqrt"] = "none"
    schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: Annotated[NonNegative, TRACED] = 1e-4
    gradient_scale: Positive = 1.0
    decay_biases_and_norms: bool = False
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    nesterov: bool = False
    trust_coefficient: Positive = 0.001
    clip_trust: bool = False
    rate_before_momentum: bool = False


def learning_rate(
    settings: OptimizerSettings,
    batch_size: int,
    step: chex.Numeric,
    warmup_steps: chex.Numeric,
    total_steps: chex.Numeric,
) -> jax.Array:
    """Gives the rate of update `step`, counted from 0. Optax's schedules reject traced numbers."""
    power = {"none": 0, "linear": 1, "sqrt": 0.5}[settings.rate_scaling]
    peak = settings.learning_rate * (batch_size / _REFERENCE_BATCH) ** power
    decayed = (step - warmup_steps) / jnp.maximum(total_steps - warmup_steps, 1)
    decay = (1 + jnp.cos(jnp.pi * decayed)) / 2 if settings.schedule == "cosine" else 1.0
    return peak * jnp.where(step < warmup_steps, (step + 1) / jnp.maximum(warmup_steps, 1), decay)


def make_optimizer(settings: OptimizerSettings, rate: chex.Numeric) -> optax.GradientTransformation:
    """Builds the update for one step. Its state has the same shape whatever the numbers are."""

    def decays(params: Any) -> Any:
        return jax.tree.map(lambda leaf: settings.decay_biases_and_norms or leaf.ndim > 1, params)

    weigh = optax.scale(settings.gradient_scale)
    decay = optax.add_decayed_weights(settings.weight_decay, decays)
    scale = optax.scale(-rate)
    if settings.name == "adamw":
        return optax.chain(weigh, optax.scale_by_adam(settings.momentum), decay, scale)
    momentum = optax.trace(settings.momentum, settings.nesterov)
    adapt = (
        [optax.masked(_scale_by_trust(settings, rate), decays)] if settings.name == "lars" else []
    )
    last = (scale, momentum) if settings.rate_before_momentum else (momentum, scale)
    return optax.chain(weigh, decay, *adapt, *last)


def _scale_by_trust(
    settings: OptimizerSettings, rate: chex.Numeric
) -> optax.GradientTransformation:
    """Makes each layer's update proportional to its weights' norm (You et al., 2017)."""

    def scale(updates: Any, params: Any) -> Any:
        leaves, structure = jax.tree.flatten(updates)
        size, change = _norms(jax.tree.leaves(params) + leaves).reshape(2, -1)
        trust = settings.trust_coefficient * size / change
        if settings.clip_trust:  # As in LARC: the layer's rate is the smaller of the two.
            trust = jnp.minimum(trust / rate, 1)
        trust = jnp.where((size > 0) & (change > 0), trust, 1)
        return jax.tree.unflatten(structure, [x * trust[place] for place, x in enumerate(leaves)])

    return optax.stateless(scale)


def _norms(arrays: list[jax.Array]) -> jax.Array:
    """A GPU sums in two launches. Here all the arrays share the second."""
    squares = (jnp.square(jnp.pad(x.ravel(), (0, -x.size % _PARTS))) for x in arrays)
    parts = jax.lax.optimization_barrier([x.reshape(_PARTS, -1).sum(axis=1) for x in squares])
    return jnp.sqrt(jnp.stack(parts).sum(axis=1))
