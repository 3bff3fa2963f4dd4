"""The one training step: gather, augment, differentiate, update."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax.training.dynamic_scale import DynamicScale
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from jaxcl.augment import row_keys, views_of
from jaxcl.data.feed import Resident, Streamed
from jaxcl.losses.batch import global_indices, global_size
from jaxcl.methods import Batch, Outcome, Weights
from jaxcl.models import Layers
from jaxcl.runtime.devices import AXIS
from jaxcl.runtime.precision import Precision
from jaxcl.train.optimizers import learning_rate, make_optimizer
from jaxcl.train.state import Progress, StepConfig, TrainState

Metrics = dict[str, jax.Array]
Data = Resident | Streamed


def device_step(
    state: TrainState,
    data: Data,
    indices: jax.Array,
    step_config: StepConfig,
    *,
    axis_name: str = AXIS,
    precision: Precision = "float32",
) -> tuple[TrainState, Metrics]:
    """Takes one step on one device's rows, inside `jax.pmap` or `jax.shard_map`.

    Args:
      state: equal on every device, as is the state returned.
      data: the whole training set, or this device's examples for this step.
      indices: (N,) this device's rows of the global batch.
      step_config: equal on every device.
      axis_name: the mapped axis.
      precision: the type in which the network computes.
    """
    weights, progress = state
    step_config = step_config.at(progress.step)
    method = step_config.spec.method
    network = step_config.spec.network(Layers(precision, axis_name, kernels=step_config.kernels))
    with jax.named_scope("views"):
        batch = make_batch(data, indices, step_config, progress.step, axis_name, precision)

    def loss_of(params: Any) -> tuple[jax.Array, Outcome]:
        params = jax.tree.map(functools.partial(_shared, axis_name), params)
        return method.loss(network, weights._replace(params=params), batch)

    if precision == "float16":
        scaler: Any = DynamicScale().replace(
            scale=progress.loss_scale, fin_steps=progress.steps_since_overflow
        )
        differentiate = scaler.value_and_grad(loss_of, has_aux=True)
        scaler, is_finite, (loss, outcome), gradients = differentiate(weights.params)
        progress = progress._replace(loss_scale=scaler.scale, steps_since_overflow=scaler.fin_steps)
    else:
        (loss, outcome), gradients = jax.value_and_grad(loss_of, has_aux=True)(weights.params)
    if lax.axis_size(axis_name) > 1:  # Updates fused into the backward pass would part all-reduces.
        gradients = lax.optimization_barrier(gradients)

    with jax.named_scope("update"):
        batch_size = global_size(len(indices), axis_name)
        rate = learning_rate(
            step_config.optimizer,
            batch_size,
            progress.step,
            step_config.warmup_steps,
            step_config.total_steps,
        )
        weights, optimizer = _update(state, gradients, outcome, rate, step_config)
        metrics = {"loss": loss, "learning_rate": rate, **outcome.metrics}
        metrics |= step_config.scheduled_values()
        if precision == "float16":  # An overflow skips the update, and lowers the scale.
            keep = functools.partial(jnp.where, is_finite)
            before = (state.weights, progress.optimizer)
            weights, optimizer = jax.tree.map(keep, (weights, optimizer), before)
            metrics |= {"loss_scale": progress.loss_scale, "skipped": 1.0 - is_finite}
        weights = _end_epoch_if_due(weights, progress, step_config)
    progress = progress._replace(step=progress.step + 1, optimizer=optimizer)
    return TrainState(weights, progress), metrics


def make_batch(
    data: Data,
    indices: jax.Array,
    step_config: StepConfig,
    step: jax.Array | int,
    axis_name: str | None,
    precision: Precision = "float32",
) -> Batch:
    examples = data.examples
    if isinstance(data, Resident):
        examples = {name: values[indices] for name, values in examples.items()}
    keys = row_keys(step_config.seed, step, global_indices(len(indices), axis_name))
    groups, overlay = step_config.view_groups, step_config.spec.overlay
    views, keys = views_of(examples, keys, groups, overlay, precision)
    progress = step_config.progress_at(step)
    return Batch(views, examples["label"], indices, keys, axis_name, progress, data.frozen or {})


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _shared(axis_name: str, param: jax.Array) -> jax.Array:
    """Gives `param`, whose gradient is then the mean over devices."""
    return param


@jax.named_scope("update")
def _mean_gradient(axis_name: str, _: None, g: jax.Array) -> tuple[jax.Array]:
    # A convolution's own layout would cost its kernel an all-reduce, and copies in the optimiser.
    flat = lax.optimization_barrier(g.ravel()) if g.ndim > 2 else g.ravel()
    return (lax.pmean(flat, axis_name).reshape(g.shape),)


_shared.defvjp(lambda _, param: (param, None), _mean_gradient)


def _update(
    state: TrainState, gradients: Any, outcome: Outcome, rate: jax.Array, step_config: StepConfig
) -> tuple[Weights, optax.OptState]:
    params, progress = state.weights.params, state.progress
    done = step_config.progress_at(progress.step)
    transform = make_optimizer(step_config.optimizer, rate, done)
    updates, optimizer = transform.update(gradients, progress.optimizer, params)
    weights = Weights(optax.apply_updates(params, updates), outcome.batch_stats, outcome.extra)
    return weights._replace(extra=step_config.spec.method.after_step(weights, done)), optimizer


def _end_epoch_if_due(weights: Weights, progress: Progress, step_config: StepConfig) -> Weights:
    if not jax.tree.leaves(weights.extra):
        return weights
    is_due = (progress.step + 1) % step_config.steps_per_epoch == 0
    extra = lax.cond(is_due, step_config.spec.method.after_epoch, lambda w: w.extra, weights)
    return weights._replace(extra=extra)


@functools.cache
def build_step(
    mesh: Mesh, precision: Precision, steps_per_dispatch: int = 1, **compiler_options: bool
) -> jax.stages.Wrapped:
    """Compiles `step(state, data, indices, step_config) -> (state, metrics)` across the mesh.

    `indices` is (steps_per_dispatch, global batch), and so are the leading axes of streamed data.
    Each metric is (steps_per_dispatch,). The state is donated.
    """

    def several_steps(
        state: TrainState, data: Data, indices: jax.Array, step_config: StepConfig
    ) -> tuple[TrainState, Metrics]:
        def one_step(state: TrainState, place: Any) -> tuple[TrainState, Metrics]:
            here = data
            if isinstance(data, Streamed):
                here = data._replace(examples={n: x[place] for n, x in data.examples.items()})
            return device_step(state, here, indices[place], step_config, precision=precision)

        if steps_per_dispatch > 1:
            return lax.scan(one_step, state, jnp.arange(steps_per_dispatch))
        state, metrics = one_step(state, 0)  # Convolutions inside a loop are slow on the CPU.
        return state, jax.tree.map(lambda value: value[None], metrics)

    def step(
        state: TrainState, data: Data, indices: jax.Array, step_config: StepConfig
    ) -> tuple[TrainState, Metrics]:
        everywhere, by_row = PartitionSpec(), PartitionSpec(None, AXIS)
        streamed: Any = Streamed._make((by_row, everywhere))
        data_specs = everywhere if isinstance(data, Resident) else streamed
        specs = (everywhere, data_specs, by_row, everywhere)
        mapped = jax.shard_map(
            several_steps, mesh=mesh, in_specs=specs, out_specs=everywhere, check_vma=False
        )
        return mapped(state, data, indices, step_config)

    return jax.jit(step, donate_argnums=0, compiler_options=compiler_options)
