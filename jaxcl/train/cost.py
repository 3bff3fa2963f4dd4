"""What a method and a model cost, counted from their programs."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp

from jaxcl.methods import Batch, Model
from jaxcl.models import Layers
from jaxcl.runtime.devices import AXIS
from jaxcl.train.optimizers import make_optimizer
from jaxcl.train.state import StepConfig, TrainState, initial_state


def count_cost(
    step_config: StepConfig, batch_size: int, frozen: Mapping[str, Model] | None = None
) -> dict[str, int]:
    """Counts parameters, and the FLOPs of convolutions and matrix products: two a multiply-add.

    Those of the optimiser and of any teacher count, and those of making the views do not.
    """
    spec = step_config.spec
    network, state = spec.network(Layers(portable=True)), jax.eval_shape(initial_state, step_config)

    def update(state: TrainState) -> Any:
        sizes = [group.size[0] for group in step_config.view_groups for _ in range(group.count)]
        views = [jnp.repeat(spec.blank_inputs(size), batch_size, axis=0) for size in sizes]
        rows, keys = jnp.arange(batch_size), jax.random.split(jax.random.key(0), batch_size)
        batch, weights = Batch(views, rows, rows, keys, AXIS, 0.0, frozen or {}), state.weights

        def loss(params: Any) -> jax.Array:
            return spec.method.loss(network, weights._replace(params=params), batch)[0]

        gradients, optimizer = (
            jax.grad(loss)(weights.params),
            make_optimizer(step_config.optimizer, 1.0),
        )
        return optimizer.update(gradients, state.progress.optimizer, weights.params)

    encoder = jax.eval_shape(lambda weights: Model(spec, weights).encoder_variables, state.weights)
    return {
        "encoder_parameters": _size(encoder.get("params")),
        "trained_parameters": _size(state.weights.params),
        "flops_per_step": _flops(jax.make_jaxpr(update, axis_env=[(AXIS, 1)])(state).jaxpr),
    }


def _size(tree: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def _flops(jaxpr: Any) -> int:
    total = 0
    for equation in jaxpr.eqns:
        name, options = equation.primitive.name, equation.params
        if name == "dot_general":
            left, axes = equation.invars[0].aval, options["dimension_numbers"][0][0]
            terms = math.prod(left.shape[axis] for axis in axes)
            total += 2 * equation.outvars[0].aval.size * terms
        elif name == "conv_general_dilated":
            kernel, outputs = equation.invars[1].aval, options["dimension_numbers"].rhs_spec[0]
            taps = kernel.size // kernel.shape[outputs]
            # The gradient of a strided layer multiplies by inserted zeros, which are no work.
            total += 2 * equation.outvars[0].aval.size * taps // math.prod(options["lhs_dilation"])
        inner = sum(map(_flops, jax.extend.core.jaxprs_in_params(options)))
        total += inner * (options["length"] if name == "scan" else 1)
    return total
