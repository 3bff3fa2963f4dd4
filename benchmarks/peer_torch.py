"""Peer (b): tuned PyTorch. Data on the device, channels-last, compiled, and a fused optimiser.

On a GPU it makes no views, in its favour, and each whole step is one CUDA graph.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from benchmarks import torch_common, workloads
from benchmarks.isolate import wait_for_turn
from benchmarks.torch_encoders import make_encoder
from benchmarks.workloads import Workload

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def make_batches(workload: Workload) -> Iterator[torch.Tensor]:
    import kornia.augmentation as augment

    size = (workload.image_size,) * 2
    views = nn.Sequential(
        # Resampling is batched; kornia's default mode crops image by image.
        augment.RandomResizedCrop(size, scale=(0.08, 1.0), cropping_mode="resample"),
        augment.RandomHorizontalFlip(),
        augment.ColorJitter(*workloads.JITTER, p=0.8),
        augment.RandomGrayscale(p=0.2),
        augment.Normalize(_MEAN, _STD),
    )
    images = torch.from_numpy(workload.images()).permute(0, 3, 1, 2).contiguous()
    while True:
        order = torch.randperm(len(images))
        for rows in order.split(workload.batch_size)[: len(images) // workload.batch_size]:
            both = views(images[rows.repeat(2)].float() / 255)
            yield both.contiguous(memory_format=torch.channels_last)


def nt_xent(z: torch.Tensor) -> torch.Tensor:
    z = functional.normalize(z.float())
    itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
    logits = (z @ z.T / workloads.TEMPERATURE).masked_fill(itself, -torch.inf)
    return functional.cross_entropy(logits, torch.arange(len(z), device=z.device).roll(len(z) // 2))


def train(workload: Workload) -> dict[str, Any]:
    return torch_common.time_steps(workload, _make_step(workload, make_batches(workload)))


def train_without_views(workload: Workload) -> dict[str, Any]:
    pictures = workloads.random_pictures(2 * workload.batch_size, workload.image_size)
    views = torch.from_numpy(pictures).to(torch_common.device_for(workload)).permute(0, 3, 1, 2)
    views = (views / 64 - 2).to(torch.bfloat16 if workload.on_gpu else torch.float32)
    take_step = _make_step(workload, itertools.repeat(views))
    started = time.perf_counter()
    take_step()
    compile_seconds = time.perf_counter() - started
    torch.cuda.empty_cache()
    wait_for_turn()
    if not workload.on_gpu:
        return torch_common.time_steps(workload, take_step)
    # cuDNN's choices are kept by this flag, so it now makes them again on a quiet card.
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    launched = torch_common.time_steps(workload, take_step)
    graphed = torch_common.time_steps(workload, _as_graph(take_step))
    fastest = min(launched, graphed, key=lambda found: found["step_ms"])
    return fastest | {"compile_seconds": compile_seconds}


def _make_step(workload: Workload, batches: Iterator[torch.Tensor]) -> Callable[[], torch.Tensor]:
    torch.set_float32_matmul_precision("high")
    encoder, width = make_encoder(workload.encoder, workload.image_size, tuned=True)
    hidden, output = workload.head_width, workloads.HEAD_OUTPUT
    head = [nn.Linear(width, hidden, bias=False), nn.BatchNorm1d(hidden), nn.ReLU()]
    head += [nn.Linear(hidden, output, bias=False), nn.BatchNorm1d(output)]
    model = nn.Sequential(encoder, *head)
    model.to(torch_common.device_for(workload), memory_format=torch.channels_last)
    optimizer = torch_common.make_optimizer(workload, model, fused=True)

    @torch.compile
    def loss_of(views: torch.Tensor) -> torch.Tensor:
        with torch_common.autocast(workload):
            z = model(views)
        return nt_xent(z)

    def take_step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = loss_of(next(batches))
        loss.backward()
        optimizer.step()
        return loss.detach()

    return take_step


def _as_graph(take_step: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        take_step()
    with torch.cuda.graph(graph, stream=stream):
        loss = take_step()

    def replay() -> torch.Tensor:
        graph.replay()
        return loss

    return replay
