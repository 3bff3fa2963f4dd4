"""Layers that know the precision to compute in and the devices to share statistics across."""

import dataclasses

import flax.linen as nn

from jaxcl.runtime.precision import Precision


@dataclasses.dataclass(frozen=True)
class Layers:
    dtype: Precision = "float32"
    axis_name: str | None = None

    def conv(self, features: int, size: int, stride: int = 1, *, name: str) -> nn.Module:
        return nn.Conv(
            features,
            (size, size),
            stride,
            padding=size // 2,  # As PyTorch pads; "SAME" is lopsided at a stride of 2.
            use_bias=False,
            kernel_init=nn.initializers.variance_scaling(2, "fan_out", "normal"),
            dtype=self.dtype,
            name=name,
        )

    def dense(self, features: int, *, use_bias: bool = True, name: str) -> nn.Module:
        return nn.Dense(features, use_bias=use_bias, dtype=self.dtype, name=name)

    def batch_norm(self, train: bool, *, name: str) -> nn.Module:
        return nn.BatchNorm(
            use_running_average=not train,
            momentum=0.9,
            dtype=self.dtype,
            axis_name=self.axis_name,
            name=name,
        )
