"""Time and memory on large inputs. Each function runs in its own process, for its own peak."""

import functools
import shutil
import time
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

import jaxcl
from benchmarks.workloads import peak_host_bytes
from jaxcl.data import DataSettings, load_dataset
from jaxcl.data.decoding.pixels import Pixels
from jaxcl.runtime.devices import GIB

_QUERIES = 2048
_DEVICE_GIB = 0.5


class Wide(nn.Module):
    """As wide as ResNet-50's output at almost no cost, so that the stages around it are timed."""

    settings: Any
    layers: Any

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        return nn.relu(self.layers.dense(2048, name="dense")(images.reshape(len(images), -1)))


def _spent(started: float) -> dict[str, float]:
    return {"seconds": time.perf_counter() - started, "peak host GiB": peak_host_bytes() / GIB}


def loss(pairs: int) -> dict[str, float]:
    z1, z2 = jax.random.normal(jax.random.key(0), (2, pairs, 128))
    function = jax.value_and_grad(functools.partial(jaxcl.losses.nt_xent, temperature=0.1), (0, 1))
    compiled = jax.jit(function).lower(z1, z2).compile()
    started = time.perf_counter()
    jax.block_until_ready(compiled(z1, z2))
    memory: Any = compiled.memory_analysis()
    return _spent(started) | {"scratch GiB": memory.temp_size_in_bytes / GIB}


def prepare(folder: str, cifar10: str, rows: int) -> dict[str, float]:
    """Makes any number of distinct 8 × 8 images by sampling CIFAR-10's pixels at random offsets."""
    rng, data = np.random.default_rng(0), Path(folder, "data")
    data.mkdir(parents=True)
    for split, count in (("train", rows), ("test", _QUERIES)):
        with np.load(f"{cifar10}/{split}.npz") as source:
            images, labels = source["image"], source["label"]
        chosen = rng.integers(len(images), size=count)
        down, across = (4 * np.arange(8) + rng.integers(4, size=(count, 8)) for _ in range(2))
        small = images[chosen[:, None, None], down[:, :, None], across[:, None]]
        np.savez(data / f"{split}.npz", image=small, label=labels[chosen])
    settings = {"data.source": str(data), "data.image_size": 8, "train.steps": 20}
    settings |= {"model.encoder": "benchmarks.scale:Wide", "model.head": "linear"}
    jaxcl.pretrain({}, f"{folder}/run", settings | {"features.batch_size": 1024})
    return {}


def extract(folder: str) -> dict[str, float]:
    started = time.perf_counter()
    jaxcl.extract(f"{folder}/run")
    return _spent(started)


def probe(folder: str) -> dict[str, float]:
    """Fits one penalty and runs kNN on both layers, streaming the wide one."""
    started = time.perf_counter()
    settings = {"probe.penalties": [1e-3], "probe.device_gib": _DEVICE_GIB}
    pre = jaxcl.probe(f"{folder}/run", settings)["layers"]["pre"]
    return _spent(started) | {"converged": pre["linear"]["converged"]}


def clean_up(folder: str) -> dict[str, float]:
    shutil.rmtree(folder)
    return {}


def stream(photos: str) -> dict[str, float]:
    settings, rates = DataSettings(source=photos, image_size=224, folders_are_classes=False), {}
    for name in ("first check", "repeated check"):
        started = time.perf_counter()
        dataset = load_dataset(settings)
        rates[name] = sum(map(len, dataset.splits.values())) / (time.perf_counter() - started)
    rows = np.random.default_rng(0).permutation(len(dataset.train))
    for name, gib in (("decoding", 0), ("decoding into the cache", 50), ("cached", 50)):
        pixels = Pixels.for_training(dataset.train, settings.replace(cache_gib=gib))
        started = time.perf_counter()
        for batch in np.array_split(rows, len(rows) // 256 + 1):
            pixels[batch]
        rates[name] = len(rows) / (time.perf_counter() - started)
    return rates
