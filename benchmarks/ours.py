"""jaxcl, through the same function that `jaxcl pretrain` calls."""

import os
import tempfile
import time
from typing import Any

import jax
import numpy as np
import psutil

import jaxcl
from benchmarks import workloads
from benchmarks.workloads import Workload
from jaxcl.data import load_dataset
from jaxcl.data.pixels import Pixels
from jaxcl.runtime.run_folder import RunFolder


def settings(workload: Workload) -> dict[str, Any]:
    return {
        "data.source": workload.data,
        "data.image_size": workload.image_size,
        "data.placement": "stream" if workload.from_files else "auto",
        "views.blur_probability": workload.blur_probability,
        "model.encoder": workload.encoder,
        "model.head_width": workload.head_width,
        "model.head_output": workloads.HEAD_OUTPUT,
        "model.head_batch_norm": "all",
        "method.temperature": workloads.TEMPERATURE,
        "optimizer.name": "sgd",
        "optimizer.learning_rate": workloads.LEARNING_RATE,
        "optimizer.weight_decay": workloads.WEIGHT_DECAY,
        "optimizer.decay_biases_and_norms": True,
        "train.batch_size": workload.batch_size,
        "train.steps": workload.log_every + workload.steps,
        "log.every_steps": workload.log_every,
        "devices.count": 1,
    }


def train(workload: Workload, changes: dict[str, Any] | None = None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as workdir:
        folder = RunFolder(jaxcl.pretrain({}, workdir, settings(workload) | (changes or {})))
        closing = time.time() - os.path.getmtime(folder.metrics)  # The last checkpoint.
        images = workload.log_every * workload.batch_size
        warm_up, *timed = (images / row["images_per_second"] for row in folder.read_metrics())
    stats = jax.devices()[0].memory_stats()
    peak = stats["peak_bytes_in_use"] if stats else workloads.peak_host_bytes()
    return workloads.speeds(workload, warm_up, sum(timed) + closing) | {"peak_bytes": peak}


def train_cached(workload: Workload) -> dict[str, float]:
    data = jaxcl.load_config({}, settings(workload)).data
    pixels = Pixels.for_training(load_dataset(data).train, data)
    for rows in np.array_split(np.arange(len(pixels.split)), len(pixels.split) // 256 + 1):
        pixels[rows]  # As a first epoch would.
    return train(workload)


def train_uncached(workload: Workload) -> dict[str, float]:
    return train(workload, {"data.cache_gib": 0})


def train_resident(workload: Workload) -> dict[str, float]:
    return train(workload, {"data.placement": "device"})


def race(workdir: str, changes: dict[str, Any]) -> dict[str, float]:
    """Times everything from this process's start, in a new workdir under `workdir`."""
    os.makedirs(workdir, exist_ok=True)
    workdir = tempfile.mkdtemp(dir=workdir)
    jaxcl.pretrain("cifar10_fast", workdir, changes)
    trained = time.time()
    pre = jaxcl.run("cifar10_fast", workdir, changes)["layers"]["pre"]
    started = psutil.Process().create_time()
    return {
        "seconds to the last step": trained - started,
        "seconds with probes": time.time() - started,
        "validation": pre["linear"]["validation_top1"],
        "linear": pre["linear"]["top1"],
        "kNN": pre["knn"]["top1"],
    }
