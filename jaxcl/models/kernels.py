"""Faster forms of the training step's mathematics, and the devices on which each is used."""

from typing import Self

import jax

from jaxcl.runtime.precision import has_bfloat16
from jaxcl.runtime.settings import Settings


class KernelSettings(Settings):
    """The `kernels` section of a config. None lets the device decide; off, each form is plain."""

    fused_attention: bool | None = None
    folded_batch_norm: bool | None = None
    indexed_pooling: bool | None = None
    patched_stem: bool | None = None
    cublas: bool | None = None

    def on(self, device: jax.Device) -> Self:
        is_gpu = device.platform == "gpu"
        chosen = {name: is_gpu if value is None else value for name, value in self}
        chosen["fused_attention"] &= is_gpu and has_bfloat16(device)
        chosen["cublas"] &= is_gpu
        return self.replace(**chosen)

    @property
    def compiler_options(self) -> dict[str, bool]:
        # XLA's own products take in their neighbours, and then miss cuBLAS's free bias and sum.
        return {"xla_gpu_enable_triton_gemm": False} if self.cublas else {}
