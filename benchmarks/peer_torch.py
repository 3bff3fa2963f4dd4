"""Peer (b): tuned PyTorch. Data on the device, kornia, channels-last, compiled, fused optimiser.

It computes in bfloat16 wherever the hardware has it; emulated bfloat16 would only slow it down.
"""

import itertools
from collections.abc import Iterator

import kornia.augmentation as augment
import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torchvision import datasets, transforms

from benchmarks import workloads
from benchmarks.torch_common import DEVICE, MEAN, STD, make_encoder, time_loop
from benchmarks.workloads import Workload

_STORED_SIDE = 320  # As jaxcl stores photos for views of 224.


def make_views(workload: Workload) -> nn.Module:
    size = (workload.image_size,) * 2
    blur = augment.RandomGaussianBlur(13, (0.1, 2.0), p=workload.blur_probability)
    return nn.Sequential(
        # Resampling is batched; kornia's default mode crops image by image.
        augment.RandomResizedCrop(size, scale=(0.08, 1.0), cropping_mode="resample"),
        augment.RandomHorizontalFlip(),
        augment.ColorJitter(*workloads.JITTER, p=0.8),
        augment.RandomGrayscale(p=0.2),
        blur if workload.blur_probability else nn.Identity(),
        augment.Normalize(MEAN, STD),
    ).to(DEVICE)


def load_images(workload: Workload) -> torch.Tensor:
    if not workload.from_files:
        images = torch.from_numpy(np.load(f"{workload.data}/train.npz")["image"])
        return images.permute(0, 3, 1, 2).contiguous().to(DEVICE)
    read = transforms.Compose([transforms.Resize((_STORED_SIDE,) * 2), transforms.PILToTensor()])
    files = datasets.ImageFolder(f"{workload.data}/train", read)
    loader = torch.utils.data.DataLoader(files, 64, num_workers=torch.get_num_threads())
    return torch.cat([images.to(DEVICE) for images, _ in loader])


def make_batches(workload: Workload, with_views: bool = True) -> Iterator[torch.Tensor]:
    images, views = load_images(workload), make_views(workload)

    def epochs() -> Iterator[torch.Tensor]:
        while True:
            order = torch.randperm(len(images), device=DEVICE)
            for rows in order.split(workload.batch_size)[: len(images) // workload.batch_size]:
                both = views(images[rows.repeat(2)].float() / 255)
                yield both.contiguous(memory_format=torch.channels_last)

    return epochs() if with_views else itertools.repeat(next(epochs()))


def nt_xent(z: torch.Tensor) -> torch.Tensor:
    z = functional.normalize(z.float())
    itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
    logits = (z @ z.T / workloads.TEMPERATURE).masked_fill(itself, -torch.inf)
    return functional.cross_entropy(logits, torch.arange(len(z), device=z.device).roll(len(z) // 2))


def train(workload: Workload, with_views: bool = True) -> dict[str, float]:
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    encoder, width = make_encoder(workload.encoder, workload.image_size)
    hidden, output = workload.head_width, workloads.HEAD_OUTPUT
    head = [nn.Linear(width, hidden, bias=False), nn.BatchNorm1d(hidden), nn.ReLU()]
    head += [nn.Linear(hidden, output, bias=False), nn.BatchNorm1d(output)]
    model = nn.Sequential(encoder, *head).to(DEVICE, memory_format=torch.channels_last)
    on_gpu = DEVICE.type == "cuda"
    has_bfloat16 = on_gpu or torch.cpu._is_avx512_bf16_supported()

    @torch.compile(mode="reduce-overhead" if on_gpu else None)
    def loss_of(views: torch.Tensor) -> torch.Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=has_bfloat16):
            z = model(views)
        return nt_xent(z)

    return time_loop(workload, model, make_batches(workload, with_views), loss_of, fused=True)


def train_without_views(workload: Workload) -> dict[str, float]:
    return train(workload, with_views=False)
