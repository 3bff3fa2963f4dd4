"""The training step as a program, from a config alone: no data is read and no array is made."""

from typing import Any

import jax
from jax import ShapeDtypeStruct
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcl.config.experiment import Experiment
from jaxcl.data.decoding.pixel_format import PixelFormat
from jaxcl.data.feed import Streamed
from jaxcl.pipeline.models import frozen_models
from jaxcl.runtime.devices import AXIS
from jaxcl.train.state import StepConfig, initial_state
from jaxcl.train.step import build_step

# Only a classifier's width and boosting's record of losses depend on these. They are ImageNet's.
_CLASSES, _EXAMPLES = 1000, 1_281_167


def stand_in_step_config(experiment: Experiment, mesh: Mesh) -> StepConfig:
    """Gives that of the phase whose views have the most pixels."""
    spec = experiment.model_spec(_CLASSES, _EXAMPLES)
    first = experiment.step_config(spec, total_steps=10_000, steps_per_epoch=1000, mesh=mesh)
    phases = (first.replace(phase=phase) for phase in range(experiment.views.phases))
    return max(phases, key=lambda p: sum(g.count * g.size[0] ** 2 for g in p.view_groups))


def example_shapes(experiment: Experiment, *rows: int) -> dict[str, ShapeDtypeStruct]:
    """Describes what a `Feed` gives, with images as large as it would keep them."""
    data = experiment.data
    shapes: dict[str, tuple[tuple[int, ...], str]] = {"tokens": ((data.max_tokens,), "int32")}
    if not experiment.is_text:
        side = data.side if data.compose else data.largest_stored_side
        pixels = PixelFormat.of(data)
        shapes = {
            "image": ((side, side, pixels.channels), pixels.dtype.name),
            "aspect": ((), "float32"),
        }
    if data.compose == "digit_overlay":
        shapes["overlay"] = (data.side // 2, data.side // 2, 3), "uint8"
    shapes["label"] = (), "int32"
    return {name: ShapeDtypeStruct(rows + shape, dtype) for name, (shape, dtype) in shapes.items()}


def lower_step(experiment: Experiment, mesh: Mesh) -> jax.stages.Lowered:
    """Lowers one step on a streamed batch."""

    def placed(tree: Any, *axes: str | None) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.tree.map(
            lambda x: x.update(sharding=sharding), jax.eval_shape(lambda x: x, tree)
        )

    step_config = stand_in_step_config(experiment, mesh)
    data = Streamed(example_shapes(experiment, 1, experiment.train.batch_size))
    step = build_step(mesh, experiment.precision_on(mesh), **step_config.kernels.compiler_options)
    return step.lower(
        placed(jax.eval_shape(initial_state, step_config)),
        Streamed(placed(data.examples, None, AXIS), placed(frozen_models(experiment))),
        placed(data.examples["label"], None, AXIS),
        placed(step_config),
    )
