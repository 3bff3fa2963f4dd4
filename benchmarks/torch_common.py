"""What both PyTorch peers share: the device, the optimiser and the timing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from benchmarks import workloads
from benchmarks.torch_encoders import make_encoder
from benchmarks.workloads import Workload


def device_for(workload: Workload) -> torch.device:
    return torch.device("cuda" if workload.on_gpu else "cpu")


def autocast(workload: Workload) -> torch.autocast:
    """Computes in bfloat16 wherever the hardware has it; emulating it would only be slower."""
    has_bfloat16 = workload.on_gpu or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device_for(workload).type, torch.bfloat16, has_bfloat16, False)


def make_optimizer(workload: Workload, model: nn.Module, fused: bool) -> torch.optim.Optimizer:
    name, rate = workload.optimizer
    options = {"lr": rate, "weight_decay": workloads.WEIGHT_DECAY, "fused": fused or None}
    if name == "sgd":
        return torch.optim.SGD(model.parameters(), momentum=workloads.MOMENTUM, **options)
    return torch.optim.AdamW(model.parameters(), capturable=fused and workload.on_gpu, **options)


def time_steps(workload: Workload, take_step: Callable[[], torch.Tensor]) -> dict[str, Any]:
    def take_window() -> None:
        for _ in range(workload.window):
            loss = take_step()
        if not loss.isfinite():
            raise ValueError("the loss is not finite")

    seconds = workloads.time_windows(take_window)
    on_gpu = workload.on_gpu
    return workloads.speeds(seconds, workload.window, workload.batch_size) | {
        "peak_bytes": torch.cuda.max_memory_allocated() if on_gpu else workloads.peak_host_bytes(),
        "device": torch.cuda.get_device_name() if on_gpu else "cpu",
        "torch": torch.__version__,
    }


def measure_work(workload: Workload) -> dict[str, Any]:
    """Counts the encoder's operations for one image's two views, and times a large product."""
    from torch.utils.flop_counter import FlopCounterMode

    encoder, _ = make_encoder(workload.encoder, workload.image_size)
    with FlopCounterMode(display=False) as counter:
        encoder(torch.rand(2, 3, workload.image_size, workload.image_size)).sum().backward()
    matrix = torch.randn(2048, 2048)
    seconds = min(workloads.time_windows(lambda: matrix @ matrix))
    return {
        "flops_per_image": counter.get_total_flops(),
        "matrix_flops_per_second": 2 * len(matrix) ** 3 / seconds,
    }
