"""Layers that know the precision to compute in and the devices to share statistics across."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from jaxcl.runtime.cpu import convolution, depthwise, plain_convolution
from jaxcl.runtime.precision import Precision

NORM_MOMENTUM = 0.9


@dataclasses.dataclass(frozen=True)
class Layers:
    dtype: Precision = "float32"
    axis_name: str | None = None
    portable: bool = False  # XLA's own convolutions even on the CPU; they take any batch size.

    def conv(
        self, features: int, size: int, stride: int = 1, *, use_bias: bool = False, name: str
    ) -> nn.Module:
        return Conv(self, features, size, stride, use_bias, name=name)

    def depthwise(self, size: int, stride: int = 1, *, name: str) -> nn.Module:
        return Depthwise(self, size, stride, name=name)

    def dense(self, features: int, *, use_bias: bool = True, name: str) -> nn.Module:
        return nn.Dense(features, use_bias=use_bias, dtype=self.dtype, name=name)

    def batch_norm(self, train: bool, *, affine: bool = True, name: str) -> nn.Module:
        return BatchNorm(train, self.axis_name, affine, name=name)

    def layer_norm(self, epsilon: float, *, name: str) -> nn.Module:
        return nn.LayerNorm(epsilon, dtype=self.dtype, use_fast_variance=False, name=name)


class Conv(nn.Module):
    layers: Layers
    features: int
    size: int
    stride: int
    use_bias: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape, dtype = (self.size, self.size, x.shape[-1], self.features), self.layers.dtype
        start = nn.initializers.variance_scaling(2, "fan_out", "normal")
        convolve = plain_convolution if self.layers.portable else convolution
        y = convolve(x.astype(dtype), self.param("kernel", start, shape).astype(dtype), self.stride)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
            y += bias.astype(dtype)[None, None, None]
        return y


class Depthwise(nn.Module):
    layers: Layers
    size: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape, dtype = (self.size, self.size, 1, x.shape[-1]), self.layers.dtype
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        convolve = plain_convolution if self.layers.portable else depthwise
        return convolve(x.astype(dtype), kernel.astype(dtype), self.stride)


class BatchNorm(nn.Module):
    """Flax's BatchNorm, folded into one multiply-add so that it keeps no centred copy of `x`."""

    train: bool
    axis_name: str | None = None
    affine: bool = True
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        channels, others = x.shape[-1:], tuple(range(x.ndim - 1))
        scale = self.param("scale", nn.initializers.ones, channels) if self.affine else 1
        bias = self.param("bias", nn.initializers.zeros, channels) if self.affine else 0
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_var = self.variable("batch_stats", "var", jnp.ones, channels)
        wide = x.astype(running_mean.value.dtype)
        mean, var = running_mean.value, running_var.value
        if self.train:
            moments = jnp.stack([wide.mean(others), jnp.square(wide).mean(others)])
            mean, squares = lax.pmean(moments, self.axis_name) if self.axis_name else moments
            var = jnp.maximum(squares - mean**2, 0)
            for running, now in ((running_mean, mean), (running_var, var)):
                running.value = NORM_MOMENTUM * running.value + (1 - NORM_MOMENTUM) * now
        gain = scale * lax.rsqrt(var + self.epsilon)
        gain, shift = jnp.expand_dims(gain, others), jnp.expand_dims(bias - mean * gain, others)
        return (wide * gain + shift).astype(x.dtype)
