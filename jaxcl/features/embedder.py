"""One compiled step from images to the features of every layer."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcl.augment import blend
from jaxcl.data.inputs import Inputs
from jaxcl.data.workers import prefetch
from jaxcl.features.layers import layer_order
from jaxcl.methods import Outputs, Weights
from jaxcl.methods.model import ModelSpec
from jaxcl.models import Layers
from jaxcl.runtime import devices
from jaxcl.runtime.precision import Precision

_PIXEL_SIDE = 32


class Embedder:
    """Embeds with `weights`. Given `untrained` weights too, it can also give both baselines."""

    def __init__(
        self,
        spec: ModelSpec,
        weights: Weights,
        mesh: Mesh,
        precision: Precision,
        untrained: Weights | None = None,
    ) -> None:
        self._mesh, self._spec, self.overlay = mesh, spec, spec.overlay
        arguments = devices.replicate((spec, weights, untrained), mesh)
        self._step = functools.partial(_embed, *arguments, mesh=mesh, precision=precision)

    def widths(self) -> dict[str, int]:
        """Gives the width of each layer on offer, in the network's order."""
        shapes = jax.eval_shape(lambda: self._step(self._spec.blank_inputs(), layers=None))
        return {name: shapes[name].shape[1] for name in sorted(shapes, key=layer_order)}

    def batches(
        self, inputs: Inputs, batch_size: int, layers: tuple[str, ...]
    ) -> Iterator[dict[str, np.ndarray]]:
        """Yields float32 features of every example once, in order."""
        return self.embed(inputs.examples, len(inputs.split), batch_size, layers)

    def embed(
        self,
        examples: Callable[[np.ndarray], Mapping[str, np.ndarray]],
        count: int,
        batch_size: int,
        layers: tuple[str, ...],
    ) -> Iterator[dict[str, np.ndarray]]:
        """Does the same for any function from rows to `tokens`, or `image` and any `overlay`."""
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
        running = (self._step(*parts, layers=layers) for parts in prefetch(load, starts))
        upcoming: Outputs = next(running, {})
        for start in starts:  # The next batch runs while this one is fetched and written.
            outputs, upcoming = upcoming, next(running, {})
            yield {name: np.asarray(output)[: count - start] for name, output in outputs.items()}


def joined(batches: Iterable[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    found = list(batches)
    return {name: np.concatenate([batch[name] for batch in found]) for name in found[0]}


@functools.partial(jax.jit, static_argnames=("mesh", "precision", "layers"))
def _embed(
    spec: ModelSpec,
    weights: Weights,
    untrained: Weights | None,
    images: jax.Array,
    overlays: jax.Array | None = None,
    *,
    mesh: Mesh,
    precision: Precision,
    layers: tuple[str, ...] | None,
) -> Outputs:
    if overlays is not None:
        images = blend(images, overlays, spec.overlay.strength)
    images = images if spec.max_tokens else images.astype(jnp.float32) / 255

    def run(weights: Weights) -> Outputs:
        network, variables = spec.method.embed(spec.network(Layers(precision)), weights)
        return cast(Outputs, network.apply(variables, images))

    outputs = run(weights)
    if untrained is not None:
        outputs["untrained"] = run(untrained)["pre"]
    if untrained is not None and not spec.max_tokens:
        side = min(images.shape[1], _PIXEL_SIDE)
        small = jax.image.resize(images, (len(images), side, side, 3), "linear")
        outputs["pixels"] = small.reshape(len(images), -1)
    if layers is not None:
        outputs = {name: outputs[name] for name in layers}
    if mesh.is_multi_process:  # The leader must be able to fetch every row.
        return jax.lax.with_sharding_constraint(outputs, NamedSharding(mesh, PartitionSpec()))
    return outputs
