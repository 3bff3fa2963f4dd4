"""Peer (a): lightly as its SimCLR example uses it, with every core as a loader worker."""

import itertools
import os
from typing import Any

import numpy as np
import torch
import torchvision
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRTransform
from PIL import Image

from benchmarks import workloads
from benchmarks.torch_common import DEVICE, make_encoder, time_loop
from benchmarks.workloads import Workload


class Arrays(torch.utils.data.Dataset):
    """Holds images in memory and hands them to Pillow, as torchvision's CIFAR-10 does."""

    def __init__(self, images: np.ndarray, transform: Any) -> None:
        self.images, self.transform = images, transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> Any:
        return self.transform(Image.fromarray(self.images[row])), 0


def make_batches(workload: Workload) -> Any:
    transform = SimCLRTransform(
        workload.image_size, cj_strength=0.5, gaussian_blur=workload.blur_probability
    )
    if workload.from_files:
        dataset = torchvision.datasets.ImageFolder(f"{workload.data}/train", transform)
    else:
        dataset = Arrays(np.load(f"{workload.data}/train.npz")["image"], transform)
    loader = torch.utils.data.DataLoader(
        dataset,
        workload.batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=os.cpu_count() or 1,
        persistent_workers=True,
        pin_memory=DEVICE.type == "cuda",
    )
    return (views for _ in itertools.count() for views, _ in loader)


def train(workload: Workload) -> dict[str, float]:
    encoder, width = make_encoder(workload.encoder, workload.image_size)
    head = SimCLRProjectionHead(width, workload.head_width, workloads.HEAD_OUTPUT)
    model = torch.nn.Sequential(encoder, head).to(DEVICE)
    criterion = NTXentLoss(workloads.TEMPERATURE)

    def loss_of(views: list[torch.Tensor]) -> torch.Tensor:
        return criterion(*(model(view.to(DEVICE, non_blocking=True)) for view in views))

    return time_loop(workload, model, make_batches(workload), loss_of)
