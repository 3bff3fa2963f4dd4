"""jaxcl, through the same function that `jaxcl pretrain` calls."""

import importlib.metadata
import os
import tempfile
import time
from typing import Any, Literal

import jax
import psutil

import jaxcl
from benchmarks import workloads
from benchmarks.workloads import Workload
from jaxcl.runtime.devices import DeviceSettings, first_device, make_mesh
from jaxcl.storage.run_folder import RunFolder


def settings(workload: Workload) -> dict[str, Any]:
    optimizer, rate = workload.optimizer
    return {
        "data.image_size": workload.image_size,
        "data.stored_size": workload.stored_size,
        "views.blur_probability": workload.blur_probability,
        "model.encoder": workload.encoder,
        "model.head_width": workload.head_width,
        "model.head_output": workloads.HEAD_OUTPUT,
        "model.head_batch_norm": "all",
        "method.temperature": workloads.TEMPERATURE,
        "optimizer.name": optimizer,
        "optimizer.learning_rate": rate,
        "optimizer.weight_decay": workloads.WEIGHT_DECAY,
        "optimizer.decay_biases_and_norms": True,
        "train.batch_size": workload.batch_size,
        "train.steps": (1 + workloads.WINDOWS) * workload.window,
        "log.every_steps": workload.window,
        "devices.count": 1,
        "devices.require": "gpu" if workload.on_gpu else "any",
    } | ({"data.source": workload.data} if workload.data else {})


def train(workload: Workload, changes: dict[str, Any] | None = None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as workdir:
        folder = RunFolder(jaxcl.pretrain({}, workdir, settings(workload) | (changes or {})))
        save_seconds = time.time() - os.path.getmtime(folder.metrics)
        images = workload.window * workload.batch_size
        seconds = [images / row["images_per_second"] for row in folder.read_metrics()]
    device = jax.devices()[0]
    stats = device.memory_stats()
    return workloads.speeds(seconds, workload.window, workload.batch_size) | {
        "peak_bytes": stats["peak_bytes_in_use"] if stats else workloads.peak_host_bytes(),
        "save_seconds": save_seconds,
        "device": device.device_kind,
    }


def train_from_files(workload: Workload) -> dict[str, dict[str, Any]]:
    """Trains with the decoded images on the device, in the cache that this leaves, and nowhere."""
    streamed = {"data.placement": "stream"}
    return {
        "on the device": train(workload, {"data.placement": "device"}),
        "streamed from the cache": train(workload, streamed),
        "decoded each time": train(workload, streamed | {"data.cache_gib": 0}),
    }


def machine(require: Literal["any", "gpu"]) -> dict[str, str]:
    device = first_device(make_mesh(DeviceSettings(require=require)))
    versions = {
        name: importlib.metadata.version(name) for name in ("jax", "flax", "torch", "lightly")
    }
    return {"device": device.device_kind, **versions}


def race(changes: dict[str, Any]) -> dict[str, float]:
    """Times everything from this process's start."""
    with tempfile.TemporaryDirectory() as workdir:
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
