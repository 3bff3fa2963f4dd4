"""What both PyTorch peers share: the encoders, and the loop with its logging and checkpoint."""

import itertools
import json
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision.models import resnet

from benchmarks import workloads
from benchmarks.workloads import Workload

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def make_encoder(name: str, image_size: int) -> tuple[nn.Module, int]:
    """Builds the same network as jaxcl's of that name. Gives its output's width too."""
    if name == "small":
        stages = ((3, 32, 1), (32, 64, 2), (64, 128, 2), (128, 128, 2))
        return _pooled([nn.Sequential(*_conv_norm(*stage), nn.ReLU(True)) for stage in stages]), 128
    if name == "resnet20":
        layers: list[nn.Module] = [*_conv_norm(3, 16, 1), nn.ReLU(True)]
        for before, after in itertools.pairwise([16] * 4 + [32] * 3 + [64] * 3):
            stride = after // before
            shortcut = nn.Sequential(*_conv_norm(before, after, 2, 1)) if stride > 1 else None
            layers.append(resnet.BasicBlock(before, after, stride, shortcut))
        return _pooled(layers), 64
    model = getattr(resnet, name)()
    if image_size <= 64:
        model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    width, model.fc = model.fc.in_features, nn.Identity()
    return model, width


def _conv_norm(before: int, after: int, stride: int, size: int = 3) -> list[nn.Module]:
    return [nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after)]


def _pooled(layers: list[Any]) -> nn.Module:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def time_loop(
    workload: Workload,
    model: nn.Module,
    batches: Iterable[Any],
    loss_of: Callable[[Any], torch.Tensor],
    fused: bool = False,
) -> dict[str, float]:
    optimizer = torch.optim.SGD(
        model.parameters(),
        workloads.LEARNING_RATE,
        workloads.MOMENTUM,
        weight_decay=workloads.WEIGHT_DECAY,
        fused=fused or None,
    )
    total = workload.log_every + workload.steps
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, total)
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "metrics"), "w") as log:
        started = warm = time.perf_counter()
        for step, batch in enumerate(itertools.islice(batches, total), 1):
            optimizer.zero_grad()
            loss = loss_of(batch)
            loss.backward()
            optimizer.step()
            schedule.step()
            if step % workload.log_every == 0:
                print(json.dumps({"step": step, "loss": loss.item()}), file=log, flush=True)
            if step == workload.log_every:
                warm = time.perf_counter()
        torch.save([model.state_dict(), optimizer.state_dict()], Path(folder, "checkpoint"))
        speeds = workloads.speeds(workload, warm - started, time.perf_counter() - warm)
    on_gpu = DEVICE.type == "cuda"
    peak = torch.cuda.max_memory_allocated() if on_gpu else workloads.peak_host_bytes()
    return speeds | {"peak_bytes": peak}


def measure_work(workload: Workload) -> dict[str, Any]:
    """Counts the encoder's operations for one image's two views, and times a large product."""
    from torch.utils.flop_counter import FlopCounterMode

    encoder, _ = make_encoder(workload.encoder, workload.image_size)
    with FlopCounterMode(display=False) as counter:
        encoder(torch.rand(2, 3, workload.image_size, workload.image_size)).sum().backward()
    on_gpu = DEVICE.type == "cuda"
    side = 8192 if on_gpu else 2048
    matrix = torch.randn(side, side, device=DEVICE, dtype=torch.bfloat16 if on_gpu else None)
    seconds = []
    for _ in range(6):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return {
        "flops_per_image": counter.get_total_flops(),
        "matrix_flops_per_second": 2 * side**3 / min(seconds),
        "device": torch.cuda.get_device_name() if on_gpu else "cpu",
    }
