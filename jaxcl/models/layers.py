"""Layers that know the precision to compute in and the devices to share statistics across."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from jaxcl.runtime.cpu import convolution
from jaxcl.runtime.precision import Precision


@dataclasses.dataclass(frozen=True)
class Layers:
    dtype: Precision = "float32"
    axis_name: str | None = None

    def conv(self, features: int, size: int, stride: int = 1, *, name: str) -> nn.Module:
        return Conv(features, size, stride, self.dtype, name=name)

    def dense(self, features: int, *, use_bias: bool = True, name: str) -> nn.Module:
        return nn.Dense(features, use_bias=use_bias, dtype=self.dtype, name=name)

    def batch_norm(self, train: bool, *, name: str) -> nn.Module:
        return BatchNorm(train, self.axis_name, name=name)


class Conv(nn.Module):
    features: int
    size: int
    stride: int
    dtype: Precision

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param(
            "kernel", nn.initializers.variance_scaling(2, "fan_out", "normal"), shape
        )
        return convolution(x.astype(self.dtype), kernel.astype(self.dtype), self.stride)


class BatchNorm(nn.Module):
    """Flax's BatchNorm, folded into one multiply-add so that it keeps no centred copy of `x`."""

    train: bool
    axis_name: str | None = None
    momentum: float = 0.9
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        channels, others = x.shape[-1:], tuple(range(x.ndim - 1))
        scale = self.param("scale", nn.initializers.ones, channels)
        bias = self.param("bias", nn.initializers.zeros, channels)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_var = self.variable("batch_stats", "var", jnp.ones, channels)
        wide = x.astype(scale.dtype)
        mean, var = running_mean.value, running_var.value
        if self.train:
            moments = jnp.stack([wide.mean(others), jnp.square(wide).mean(others)])
            mean, squares = lax.pmean(moments, self.axis_name) if self.axis_name else moments
            var = jnp.maximum(squares - mean**2, 0)
            for running, now in ((running_mean, mean), (running_var, var)):
                running.value = self.momentum * running.value + (1 - self.momentum) * now
        gain = scale * lax.rsqrt(var + self.epsilon)
        gain, shift = jnp.expand_dims(gain, others), jnp.expand_dims(bias - mean * gain, others)
        return (wide * gain + shift).astype(x.dtype)
