"""A teacher that is an exponential moving average (EMA) of the student."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxcl.methods.base import Batch, Method, Outcome, Outputs, Weights, forward
from jaxcl.runtime.settings import TRACED, Probability


class EmaTeacher(Method):
    """Gives `objective` the teacher's outputs for the largest views, as `batch.teacher`.

    The extra state holds the teacher's parameters by module, and a subclass may add other keys.
    The decay rises to 1 along a cosine.
    """

    target_decay: Annotated[Probability, TRACED] = 0.99

    num_views: ClassVar[int | None] = None
    teacher_has_heads: ClassVar[bool] = True  # Those that the method's `heads` adds.

    def init(self, network: nn.Module, weights: Weights, num_examples: int) -> Any:
        names = weights.params if self.teacher_has_heads else ("encoder", "head")
        return {name: part for name, part in weights.params.items() if name in names}

    def loss(self, network: nn.Module, weights: Weights, batch: Batch) -> tuple[jax.Array, Outcome]:
        average = weights._replace(params=jax.lax.stop_gradient(weights.extra))
        teacher = network, average.variables
        if not self.teacher_has_heads:
            teacher = self.embed(network, average)
        outputs, _ = forward(*teacher, batch, batch.largest_views)
        taught = batch.replace(teacher=dict(zip(batch.largest_views, outputs, strict=True)))
        return super().loss(network, weights, taught)

    def after_step(self, weights: Weights, progress: jax.Array) -> Any:
        rate = (1 - self.target_decay) * (1 + jnp.cos(jnp.pi * progress)) / 2
        student = {name: part for name, part in weights.params.items() if name in weights.extra}
        teacher = {name: weights.extra[name] for name in student}
        return weights.extra | optax.incremental_update(student, teacher, rate)


def across_views(
    students: Sequence[Outputs], teachers: Mapping[int, Outputs]
) -> Iterator[tuple[Outputs, Outputs]]:
    """Pairs the student's outputs for each view with the teacher's for every other."""
    for view, student in enumerate(students):
        yield from ((student, teacher) for other, teacher in teachers.items() if other != view)
