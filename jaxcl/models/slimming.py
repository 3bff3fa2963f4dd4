"""Cuts the ordinary network's weights out of a wider supernet's.

Only convolutions and dense layers mix channels. Whatever lies between them (norms, depthwise
layers, sums, gates and pooling) keeps each channel in its place. So the tensors that stay connected
when the mixing layers are cut out must all keep the same channels. That rule, applied to a trace
of the network, finds the coupled groups of any architecture.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util

from jaxcl.models.batch_norm import BatchNorm
from jaxcl.models.layers import Conv, Depthwise, Layers
from jaxcl.runtime.errors import JaxclError

Path = tuple[str, ...]
Channels = dict[str, jax.Array]  # The supernet's channels that the slim network keeps, by group.
_MIXING, _CHANNELWISE = (Conv, nn.Dense), (BatchNorm, Depthwise)


class Layer(NamedTuple):
    reads: str | None  # The group of its kernel's inputs, if it mixes channels.
    writes: str


class Coupling(NamedTuple):
    layers: Mapping[Path, Layer]
    widths: Mapping[str, int]  # By group.
    output: str


@dataclasses.dataclass(frozen=True)
class Slimming:
    layers: Mapping[Path, Layer]
    kept: Mapping[str, int]  # The slim width of each group that is wider in the supernet.

    @staticmethod
    def of(supernet: nn.Module) -> "Slimming":
        settings = supernet.settings.replace(
            kappa=1.0, remat=False
        )  # No tracer may enter the cache.
        return _slimming(supernet.clone(settings=settings, layers=Layers()))

    def choose(self, params: Any) -> Channels:
        """Keeps each group's channels of largest L1 norm. Layers that write it count equally."""
        flat, scores = traverse_util.flatten_dict(params), dict.fromkeys(self.kept, jnp.zeros(()))
        for path, layer in self.layers.items():
            if layer.reads and layer.writes in scores:
                kernel = flat[*path, "kernel"]
                norms = jnp.abs(kernel).reshape(-1, kernel.shape[-1]).sum(axis=0)
                scores[layer.writes] += norms / jnp.maximum(norms.mean(), 1e-30)
        return {name: jnp.sort(jax.lax.top_k(scores[name], n)[1]) for name, n in self.kept.items()}

    def gather(self, tree: Any, channels: Channels) -> Any:
        """Slices the supernet's parameters, or its statistics, to the slim network's."""

        def take(array: jax.Array, group: str | None, axis: int) -> jax.Array:
            if group not in channels:
                return array
            promises: Any = {"mode": "clip", "unique_indices": True, "indices_are_sorted": True}
            return jnp.take(array, channels[group], axis, **promises)

        def cut(path: tuple[Any, ...], array: jax.Array) -> jax.Array:
            layer = self.layers[path[:-1]]
            array = take(array, layer.reads, -2) if path[-1] == "kernel" else array
            return take(array, layer.writes, -1)

        return traverse_util.path_aware_map(cut, tree)


@functools.cache
def _slimming(supernet: nn.Module) -> Slimming:
    wide, slim = _coupling(supernet), _coupling(supernet.clone(widening=1))
    kept = {group: n for group, n in slim.widths.items() if n != wide.widths.get(group)}
    if wide.layers != slim.layers or not kept:
        raise _unslimmable(supernet, "model.width must change its channels, and nothing else")
    if slim.output in kept:
        raise JaxclError("supernet and slim network need outputs of one width: set model.head=mlp")
    return Slimming(slim.layers, kept)


def _coupling(network: nn.Module) -> Coupling:
    from scipy.cluster.hierarchy import DisjointSet  # Slow to load.

    channels = len(network.settings.pixel_mean or "RGB")
    traced = jax.ShapeDtypeStruct((2, 32, 32, channels), "float32")  # Any size couples alike.
    outputs: dict[Path, jax.ShapeDtypeStruct] = {}
    mixing: set[Path] = set()

    def note(layer: nn.Module, x: jax.Array, call: Callable[[], jax.Array]) -> jax.Array:
        y = call()
        outputs[layer.path] = jax.ShapeDtypeStruct(y.shape, y.dtype)
        if isinstance(layer, _MIXING):
            mixing.add(layer.path)
        return y

    _, variables = jax.eval_shape(functools.partial(_run, network, note), traced)
    for path in traverse_util.flatten_dict(variables["params"]):
        if path[:-1] not in outputs:
            raise _unslimmable(
                network, f"{'/'.join(path)} is no convolution, dense layer or BatchNorm"
            )

    def cut_up(stand_ins: list[jax.Array], images: jax.Array) -> list[jax.Array]:
        """Gives each layer's input, with every layer's output replaced by an argument."""
        given, inputs = dict(zip(outputs, stand_ins, strict=True)), {}

        def replace(layer: nn.Module, x: jax.Array, _: object) -> jax.Array:
            inputs[layer.path] = x
            return given[layer.path]

        post = _run(network, replace, images)[0]["post"]
        return [*map(inputs.__getitem__, outputs), post]

    jaxpr = jax.make_jaxpr(cut_up)(list(outputs.values()), traced).jaxpr
    ends = {path: (jaxpr.outvars[n], jaxpr.invars[n]) for n, path in enumerate(outputs)}
    links: list[list[Any]] = [[*equation.invars, *equation.outvars] for equation in jaxpr.eqns]
    links += [list(ends[path]) for path in ends if path not in mixing]
    tensors = DisjointSet([*jaxpr.invars, *jaxpr.outvars])
    for link in ([tensor for tensor in link if tensor.aval.ndim > 1] for link in links):
        for tensor in link:
            tensors.add(tensor)
            tensors.merge(link[0], tensor)

    names, widths = dict[Any, str](), dict[str, int]()

    def group(tensor: Any, path: Path) -> str:
        name = names.setdefault(tensors[tensor], ".".join(path))
        if widths.setdefault(name, tensor.aval.shape[-1]) != tensor.aval.shape[-1]:
            raise _unslimmable(network, f"channels are joined or reshaped before {'/'.join(path)}")
        return name

    layers = {
        path: Layer(group(x, (*path, "input")) if path in mixing else None, group(y, path))
        for path, (x, y) in ends.items()
    }
    return Coupling(layers, widths, group(jaxpr.outvars[-1], ("post",)))


def _run(network: nn.Module, instead: Callable[..., jax.Array], images: jax.Array) -> Any:
    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        is_layer = isinstance(context.module, _MIXING + _CHANNELWISE)
        if is_layer and context.method_name == "__call__":
            return instead(context.module, args[0], lambda: call(*args, **kwargs))
        return call(*args, **kwargs)

    with nn.intercept_methods(intercept):
        return network.init_with_output(jax.random.key(0), images)


def _unslimmable(network: nn.Module, cause: str) -> JaxclError:
    return JaxclError(
        f"model.encoder {network.settings.encoder} cannot be slimmed: {cause}. Use method.name=xd"
    )
