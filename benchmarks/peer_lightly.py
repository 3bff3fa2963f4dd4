"""Peer (a): lightly as its SimCLR benchmarks use it, with every core as a loader worker."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torchvision
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRTransform
from PIL import Image

from benchmarks import torch_common, workloads
from benchmarks.isolate import wait_for_turn
from benchmarks.torch_encoders import make_encoder
from benchmarks.workloads import Workload

_WORKERS = len(os.sched_getaffinity(0))
_ENDLESS = 2**31


class Arrays(torch.utils.data.Dataset):
    """Holds images in memory and hands them to Pillow, as torchvision's CIFAR-10 does."""

    def __init__(self, images: np.ndarray, transform: Any) -> None:
        self.images, self.transform = images, transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> Any:
        return self.transform(Image.fromarray(self.images[row])), 0


def make_loader(workload: Workload) -> torch.utils.data.DataLoader:
    transform = SimCLRTransform(
        workload.image_size, cj_strength=0.5, gaussian_blur=workload.blur_probability
    )
    if workload.is_photos and workload.data:
        dataset = torchvision.datasets.ImageFolder(f"{workload.data}/train", transform)
    else:
        dataset = Arrays(workload.images(), transform)
    return torch.utils.data.DataLoader(
        dataset,
        workload.batch_size,
        sampler=torch.utils.data.RandomSampler(dataset, num_samples=_ENDLESS),  # No epoch's end.
        num_workers=_WORKERS,
        pin_memory=workload.on_gpu,
        multiprocessing_context="fork",  # The others would copy the images to each worker.
    )


def train(workload: Workload) -> dict[str, Any]:
    device, loader = torch_common.device_for(workload), make_loader(workload)
    encoder, width = make_encoder(workload.encoder, workload.image_size)
    head = SimCLRProjectionHead(width, workload.head_width, workloads.HEAD_OUTPUT)
    model = torch.nn.Sequential(encoder, head).to(device)
    optimizer = torch_common.make_optimizer(workload, model, fused=False)
    criterion = NTXentLoss(workloads.TEMPERATURE)
    wait_for_turn()
    batches: Iterator[Any] = iter(loader)

    def take_step() -> torch.Tensor:
        views, _ = next(batches)
        optimizer.zero_grad()
        with torch_common.autocast(workload):
            loss = criterion(*(model(view.to(device, non_blocking=True)) for view in views))
        loss.backward()
        optimizer.step()
        return loss.detach()

    # The workers deliver in bursts, so a window is a whole number of their rounds.
    rounds = max(1, workload.window // _WORKERS)
    return torch_common.time_steps(
        dataclasses.replace(workload, window=rounds * _WORKERS), take_step
    )
