"""The type in which networks compute. Parameters, statistics and losses are always float32."""

from typing import Literal

import jax

Precision = Literal["float32", "bfloat16", "float16"]


def choose_precision(requested: Precision | Literal["auto"], device: jax.Device) -> Precision:
    if requested != "auto":
        return requested
    if device.platform == "cpu":
        return "float32"
    return "bfloat16" if has_bfloat16(device) else "float16"


def has_bfloat16(device: jax.Device) -> bool:
    # NVIDIA's cards have had bfloat16 since compute capability 8; AMD's report a "gfx" name.
    major = str(getattr(device, "compute_capability", "")).partition(".")[0]
    return not (major.isdigit() and int(major) < 8)
