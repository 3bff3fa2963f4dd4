"""What a method and a model cost, counted from their programs."""

import functools
import math
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp

from jaxcl.methods import Batch, Weights
from jaxcl.methods.model import ModelSpec, initial_weights
from jaxcl.models import Layers
from jaxcl.runtime.devices import AXIS


@functools.cache
def count_cost(spec: ModelSpec, batch_size: int) -> dict[str, int]:
    """Counts parameters, and the FLOPs of convolutions and matrix products: two a multiply-add."""
    method, network = spec.method, spec.network(Layers(portable=True))
    weights = jax.eval_shape(initial_weights, spec, 0)

    def gradients(weights: Weights) -> Any:
        views = [jnp.repeat(spec.blank_inputs(), batch_size, axis=0)] * method.num_views
        rows, keys = jnp.arange(batch_size), jax.random.split(jax.random.key(0), batch_size)
        batch = Batch(views, rows, rows, keys, AXIS)
        return jax.grad(lambda p: method.loss(network, weights._replace(params=p), batch)[0])(
            weights.params
        )

    shipped = jax.eval_shape(lambda weights: method.embed(network, weights)[1], weights)
    return {
        "encoder_parameters": _size(shipped["params"].get("encoder")),
        "trained_parameters": _size(weights.params),
        "flops_per_step": _flops(jax.make_jaxpr(gradients, axis_env=[(AXIS, 1)])(weights).jaxpr),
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
