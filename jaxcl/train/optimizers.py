"""AdamW, SGD, LARS, Muon or a user's own, with linear warm-up and then decay."""

import functools
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

import chex
import jax
import jax.numpy as jnp
import optax
from pydantic import Field

from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.parts import find_part
from jaxcl.runtime.settings import TRACED, Count, Items, NonNegative, Positive, Settings
from jaxcl.train.parameter_rules import (
    Rule,
    check_rules,
    path_of,
    with_decay_factors,
    with_rate_factors,
)

_REFERENCE_BATCH = 256
_PARTS = 256


class OptimizerSettings(Settings):
    name: str = "adamw"
    learning_rate: Annotated[Positive, TRACED] = 3e-3
    rate_scaling: Literal["none", "linear", "sqrt"] = "none"
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    weight_decay: Annotated[NonNegative, TRACED] = 1e-4
    gradient_scale: Positive = 1.0
    decay_biases_and_norms: bool = False
    momentum: Annotated[float, Field(ge=0, lt=1), TRACED] = 0.9
    nesterov: bool = False
    trust_coefficient: Positive = 0.001
    clip_trust: bool = False
    rate_before_momentum: bool = False
    muon_rate: Annotated[Positive, TRACED] = 0.02
    muon_momentum: Annotated[float, Field(ge=0, lt=1), TRACED] = 0.95
    muon_steps: Count = 5
    clip_norm: Annotated[Positive | None, TRACED] = None
    clip_each_parameter: bool = False
    rules: Items[Rule] = ()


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
    shapes = {"cosine": (1 + jnp.cos(jnp.pi * decayed)) / 2, "linear": 1 - decayed, "constant": 1}
    decay = shapes[settings.schedule]
    return peak * jnp.where(step < warmup_steps, (step + 1) / jnp.maximum(warmup_steps, 1), decay)


def make_optimizer(
    settings: OptimizerSettings, rate: chex.Numeric, progress: chex.Numeric = 0
) -> optax.GradientTransformation:
    """Builds the update for one step. Its state has the same shape whatever the numbers are."""
    inner = find_part("optimizer.name", settings.name, OPTIMIZERS)(settings, rate)
    if not isinstance(inner, optax.GradientTransformation):
        raise JaxclError(f"optimizer.name {settings.name!r} must give an optax transformation")

    def init(params: Any) -> Any:
        check_rules(settings.rules, params)
        return inner.init(params)

    def update(gradients: Any, state: Any, params: Any = None) -> Any:
        updates, state = inner.update(_clipped(gradients, settings), state, params)
        return with_rate_factors(settings.rules, updates, progress), state

    return optax.GradientTransformation(init, update)


def _adamw(settings: OptimizerSettings, rate: chex.Numeric) -> optax.GradientTransformation:
    return _decoupled(optax.scale_by_adam(settings.momentum), settings, rate)


def _muon(settings: OptimizerSettings, rate: chex.Numeric) -> optax.GradientTransformation:
    """Muon (Jordan et al., 2024) for the encoder's matrices and filters, and Adam for the rest."""

    def axes(keys: jax.tree_util.KeyPath, leaf: Any) -> optax.contrib.MuonDimensionNumbers | None:
        if not (re.fullmatch("encoder/.*kernel", path_of(keys)) and leaf.shape[-2] > 1):
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)

    direction = optax.contrib.muon(  # Negative rates leave the sign to `_decoupled`.
        learning_rate=-settings.muon_rate / settings.learning_rate,
        adam_learning_rate=-1.0,
        ns_steps=settings.muon_steps,
        beta=settings.muon_momentum,
        adam_b1=settings.momentum,
        muon_weight_dimension_numbers=functools.partial(jax.tree.map_with_path, axes),
    )
    return _decoupled(direction, settings, rate)


def _decoupled(
    direction: optax.GradientTransformation, settings: OptimizerSettings, rate: chex.Numeric
) -> optax.GradientTransformation:
    weigh = optax.scale(settings.gradient_scale)
    return optax.chain(weigh, direction, _add_decay(settings), optax.scale(-rate))


def _sgd(
    settings: OptimizerSettings, rate: chex.Numeric, *adapt: optax.GradientTransformation
) -> optax.GradientTransformation:
    momentum, scale = optax.trace(settings.momentum, settings.nesterov), optax.scale(-rate)
    last = (scale, momentum) if settings.rate_before_momentum else (momentum, scale)
    return optax.chain(optax.scale(settings.gradient_scale), _add_decay(settings), *adapt, *last)


def _lars(settings: OptimizerSettings, rate: chex.Numeric) -> optax.GradientTransformation:
    adapt = optax.masked(_scale_by_trust(settings, rate), functools.partial(_decays, settings))
    return _sgd(settings, rate, adapt)


OPTIMIZERS: dict[str, Callable[..., Any]] = {
    "adamw": _adamw,
    "sgd": _sgd,
    "lars": _lars,
    "muon": _muon,
}


def _decays(settings: OptimizerSettings, params: Any) -> Any:
    return jax.tree.map(lambda leaf: settings.decay_biases_and_norms or leaf.ndim > 1, params)


def _add_decay(settings: OptimizerSettings) -> optax.GradientTransformation:
    decay = optax.add_decayed_weights(settings.weight_decay, functools.partial(_decays, settings))
    return with_decay_factors(settings.rules, decay)


def _clipped(gradients: Any, settings: OptimizerSettings) -> Any:
    if settings.clip_norm is None:
        return gradients
    leaves, structure = jax.tree.flatten(gradients)
    norms = _norms(leaves)
    if not settings.clip_each_parameter:
        norms = jnp.full_like(norms, jnp.linalg.norm(norms))
    factors = settings.clip_norm / jnp.maximum(norms, settings.clip_norm)
    return jax.tree.unflatten(structure, [x * factors[place] for place, x in enumerate(leaves)])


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
