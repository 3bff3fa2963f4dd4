"""One compiled step from images to the features of every layer."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcl.augment import blend, to_unit_range
from jaxcl.data.inputs import Inputs
from jaxcl.data.workers import prefetch
from jaxcl.features.layers import is_always_given, layer_order
from jaxcl.methods import Model, Outputs, Weights
from jaxcl.models import Layers
from jaxcl.models.encoders.bert import mean_of_present
from jaxcl.runtime import devices
from jaxcl.runtime.errors import unknown
from jaxcl.runtime.precision import Precision

_PIXEL_SIDE = 32

# A function from rows to their `tokens`, or their `image` and any `overlay`.
type Examples = Callable[[np.ndarray], Mapping[str, np.ndarray]]


class Embedder:
    """Gives `pre`, the heads' layers, and the mean over positions of any of the encoder's `blocks`.

    Given `untrained` weights too, it can also give both baselines.
    """

    def __init__(
        self,
        model: Model,
        mesh: Mesh,
        precision: Precision,
        blocks: tuple[str, ...] = (),
        untrained: Weights | None = None,
    ) -> None:
        self._mesh, self.spec = mesh, model.spec
        self._options: Any = {"mesh": mesh, "precision": precision, "blocks": blocks}
        self._arguments = devices.replicate((model, untrained), mesh)

    def widths(self) -> dict[str, int]:
        """Gives the width of each layer on offer, in the network's order."""
        model, untrained = self._arguments
        return layer_widths(model, untrained, self._options["blocks"])

    def batches(
        self, inputs: Inputs, batch_size: int, layers: tuple[str, ...]
    ) -> Iterator[dict[str, np.ndarray]]:
        """Yields float32 features of every example once, in order."""
        return self._batches(inputs.examples, len(inputs.split), batch_size, layers)

    def embed_all(
        self, examples: Examples, count: int, batch_size: int, layers: tuple[str, ...]
    ) -> dict[str, np.ndarray]:
        found = list(self._batches(examples, count, batch_size, layers))
        return {name: np.concatenate([batch[name] for batch in found]) for name in layers}

    def _batches(
        self, examples: Examples, count: int, batch_size: int, layers: tuple[str, ...]
    ) -> Iterator[dict[str, np.ndarray]]:
        batch_size = math.ceil(batch_size / self._mesh.size) * self._mesh.size

        def load(start: int) -> list[jax.Array]:
            padded = np.minimum(np.arange(start, start + batch_size), count - 1)
            rows, places = np.unique(devices.local_shard(padded), return_inverse=True)
            found = examples(rows)
            parts = [
                found[name][places] for name in ("tokens", "image", "overlay") if name in found
            ]
            return devices.join_hosts(parts, self._mesh)

        starts = range(0, count, batch_size)
        step = functools.partial(_embed, *self._arguments, layers=layers, **self._options)
        running = (step(*parts) for parts in prefetch(load, starts))
        upcoming: Outputs = next(running, {})
        for start in starts:  # The next batch runs while this one is fetched and written.
            outputs, upcoming = upcoming, next(running, {})
            yield {name: np.asarray(output)[: count - start] for name, output in outputs.items()}


def layer_widths(
    model: Model, untrained: Weights | None, blocks: tuple[str, ...]
) -> dict[str, int]:
    """Needs only the weights' shapes, and refuses a block that the encoder lacks."""
    outputs = functools.partial(_outputs, precision="float32", blocks=blocks)
    shapes = jax.eval_shape(outputs, model, untrained, model.spec.blank_inputs())
    return {name: shapes[name].shape[1] for name in sorted(shapes, key=layer_order)}


def _outputs(
    model: Model,
    untrained: Weights | None,
    inputs: jax.Array,
    precision: Precision,
    blocks: tuple[str, ...],
) -> Outputs:
    is_text, inner = inputs.ndim == 2, not all(map(is_always_given, blocks))
    found = model(inputs, Layers(precision), inner=inner)
    outputs = {name: output for name, output in found.items() if output.ndim == 2}
    for name in blocks:
        if name not in found:
            raise unknown("layer in features.layers", name, found)
        x = found[name].reshape(len(inputs), -1, found[name].shape[-1])
        outputs.setdefault(name, mean_of_present(x, inputs >= 0) if is_text else x.mean(axis=1))
    if untrained is not None:
        outputs["untrained"] = model._replace(weights=untrained)(inputs, Layers(precision))["pre"]
    if untrained is not None and not is_text:
        side = min(inputs.shape[1], _PIXEL_SIDE)
        small = jax.image.resize(inputs, (len(inputs), side, side, inputs.shape[3]), "linear")
        outputs["pixels"] = small.reshape(len(inputs), -1)
    return outputs


@functools.partial(jax.jit, static_argnames=("mesh", "precision", "blocks", "layers"))
def _embed(
    model: Model,
    untrained: Weights | None,
    inputs: jax.Array,
    overlays: jax.Array | None = None,
    *,
    mesh: Mesh,
    precision: Precision,
    blocks: tuple[str, ...],
    layers: tuple[str, ...],
) -> Outputs:
    if overlays is not None:
        inputs = blend(inputs, overlays, model.spec.overlay.strength)
    inputs = inputs if model.spec.max_tokens else to_unit_range(inputs)
    found = _outputs(model, untrained, inputs, precision, blocks)
    outputs = {name: found[name] for name in layers}
    if mesh.is_multi_process:  # The leader must be able to fetch every row.
        return jax.lax.with_sharding_constraint(outputs, NamedSharding(mesh, PartitionSpec()))
    return outputs
