"""Layers that know the precision to compute in and the devices to share statistics across."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl.models.batch_norm import BatchNorm
from jaxcl.models.cpu import convolution, depthwise, plain_convolution
from jaxcl.models.kernels import KernelSettings
from jaxcl.runtime.precision import Precision


@dataclasses.dataclass(frozen=True)
class Layers:
    dtype: Precision = "float32"
    axis_name: str | None = None
    portable: bool = False  # XLA's own convolutions even on the CPU; they take any batch size.
    kernels: KernelSettings = dataclasses.field(default_factory=KernelSettings)
    norm_group: int | None = None

    def conv(
        self, features: int, size: int, stride: int = 1, *, use_bias: bool = False, name: str
    ) -> "Conv":
        return Conv(self, features, size, stride, use_bias, name=name)

    def depthwise(self, size: int, stride: int = 1, *, name: str) -> nn.Module:
        return Depthwise(self, size, stride, name=name)

    def dense(self, features: int, *, use_bias: bool = True, name: str) -> nn.Module:
        return nn.Dense(features, use_bias=use_bias, dtype=self.dtype, name=name)

    def batch_norm(self, train: bool, *, affine: bool = True, name: str) -> BatchNorm:
        return BatchNorm(train, self.axis_name, affine, self.norm_group, name=name)

    def layer_norm(self, epsilon: float, *, name: str) -> nn.Module:
        return nn.LayerNorm(epsilon, dtype=self.dtype, use_fast_variance=False, name=name)


class Conv(nn.Module):
    layers: Layers
    features: int
    size: int
    stride: int
    use_bias: bool

    def __call__(self, x: jax.Array) -> jax.Array:
        layers, (kernel, bias) = self.layers, self.weights(x.shape[-1])
        convolve = plain_convolution if layers.portable else convolution
        if layers.kernels.patched_stem and self.stride == 2 and x.shape[-1] < 8:
            convolve = _patched_convolution
        y = convolve(x.astype(layers.dtype), kernel.astype(layers.dtype), self.stride)
        return y if bias is None else y + bias.astype(layers.dtype)[None, None, None]

    @nn.compact
    def weights(self, inputs: int) -> tuple[jax.Array, jax.Array | None]:
        start = nn.initializers.variance_scaling(2, "fan_out", "normal")
        kernel = self.param("kernel", start, (self.size, self.size, inputs, self.features))
        if not self.use_bias:
            return kernel, None
        return kernel, self.param("bias", nn.initializers.zeros, (self.features,))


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


def _patched_convolution(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves 2 × 2 patches of pixels with a stride of 1: tensor cores want many channels."""

    def patches(array: jax.Array) -> jax.Array:
        count, height, width, _ = array.shape
        array = array.reshape(count, height // 2, 2, width // 2, -1).swapaxes(2, 3)
        array = array.reshape(count, height // 2, width // 2, -1)
        return jnp.pad(array, [(0, 0)] * 3 + [(0, -array.shape[3] % 8)])

    reach = len(kernel) // 2
    x = jnp.pad(x, [(0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)])
    to_even = [(reach % 2, 1 - reach % 2)] * 2  # The kernel's centre must begin a patch.
    kernel = jnp.pad(kernel.transpose(3, 0, 1, 2), [(0, 0), *to_even, (0, 0)])
    sides = [((reach + 1) // 2, reach // 2)] * 2
    layout = ("NHWC", "OHWI", "NHWC")
    x = jax.lax.optimization_barrier(jnp.pad(patches(x), [(0, 0), *sides, (0, 0)]))
    return jax.lax.conv_general_dilated(x, patches(kernel), (1, 1), "VALID", None, None, layout)
