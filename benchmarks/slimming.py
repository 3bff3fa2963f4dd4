"""A SACL-XD step on gathered slices, against the same step on a masked supernet."""

import time
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

import jaxcl
from jaxcl.data.feed import Resident
from jaxcl.methods import Weights
from jaxcl.methods.sacl import SACLXD
from jaxcl.models.slimming import Channels, Slimming
from jaxcl.pipeline.resources import start_devices
from jaxcl.runtime import devices
from jaxcl.train import build_step, initial_state


def masked(slimming: Slimming, params: Any, channels: Channels) -> Any:
    """Zeroes every weight that reads a channel which the slim network drops."""

    def mask(path: tuple[Any, ...], array: jax.Array) -> jax.Array:
        group = slimming.layers[path[:-1]].reads
        if path[-1] != "kernel" or group not in channels:
            return array
        kept = jnp.zeros(array.shape[-2]).at[channels[group]].set(1)
        return array * jnp.broadcast_to(kept[:, None], array.shape)

    return traverse_util.path_aware_map(mask, params)


class Masked(SACLXD):
    def init(self, network: nn.Module, weights: Weights, num_examples: int) -> Any:
        return super().init(network, weights, num_examples) | {"batch_stats": weights.batch_stats}

    def slim(self, supernet: nn.Module, params: Any, channels: Channels) -> tuple[nn.Module, Any]:
        return supernet, masked(Slimming.of(supernet), params, channels)


def step_rate(method: str, batch_size: int, steps: int) -> dict[str, float]:
    """Times ResNet-20 at 4x-1x with the fork's head, after two steps of warm-up."""
    experiment = jaxcl.load_config("slim_cifar10", {"method.name": method, "method.host_width": 4})
    mesh = start_devices(experiment)
    step_config = experiment.step_config(
        experiment.model_spec(10, batch_size), 1000, 100, 100, mesh
    )
    images = np.random.default_rng(0).integers(0, 256, (batch_size, 32, 32, 3), np.uint8)
    rows = np.arange(batch_size, dtype=np.int32)
    data = Resident({"image": images, "aspect": np.ones(batch_size, "f"), "label": rows})
    state, data, step_config = devices.replicate(
        (initial_state(step_config), data, step_config), mesh
    )
    step = build_step(mesh, experiment.precision_on(mesh), **step_config.kernels.compiler_options)
    indices = devices.shard(rows[None], mesh, axis=1)
    for count in (2, steps):
        start = time.perf_counter()
        for _ in range(count):
            state, metrics = step(state, data, indices, step_config)
        jax.block_until_ready(metrics)
    return {"images_per_second": steps * batch_size / (time.perf_counter() - start)}
