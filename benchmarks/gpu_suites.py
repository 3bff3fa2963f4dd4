"""The parts of the GPU kit, in order of value. Each ends within ten minutes.

None reports a figure unless JAX is on a GPU, except with --toy, which rehearses on the CPU.
"""

import dataclasses
import math
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks import workloads
from benchmarks.isolate import Call
from benchmarks.ours import settings
from benchmarks.session import Session
from benchmarks.workloads import Workload

__all__ = ["gpu", "parity", "switches", "files", "race"]  # noqa: RUF022

_SECONDS = 560
_TOY = {"train.batch_size": 8, "data.image_size": 32, "model.width": 0.125}
_TOY |= {"model.bert.depth": 1, "model.bert.width": 96, "model.bert.vocabulary": 100}
_IMAGENET = {"train.batch_size": 256, "optimizer.learning_rate": 1e-3}
_STEPS: dict[str, tuple[str, dict[str, Any]]] = {
    "ResNet-18": ("cifar10_simclr", {"train.batch_size": 512, "optimizer.learning_rate": 1e-3}),
    "ResNet-50": ("imagenet_simclr", _IMAGENET),
    "ViT-S/16": (
        "imagenet_simclr",
        _IMAGENET | {"model.encoder": "vit_small", "optimizer.name": "adamw"},
    ),
    "MobileNet-V3 Large": ("imagenet_simclr", _IMAGENET | {"model.encoder": "mobilenet_v3_large"}),
    "BERT-base": ("simcse", {"train.batch_size": 256, "model.bert.dropout": 0}),
}
_SWITCHES = {
    "ResNet-18": (),
    "ResNet-50": ("folded_batch_norm", "indexed_pooling", "patched_stem"),
    "ViT-S/16": ("fused_attention", "cublas"),
    "MobileNet-V3 Large": (),
    "BERT-base": (),
}


def gpu(session: Session) -> None:
    """ResNet-18, ResNet-50 and ViT-S, beside stock lightly and tuned PyTorch."""
    device, toy = _start(session), session.options.toy
    jobs = [
        Workload("resnet18", 512, window=20, on_gpu=True),
        Workload("resnet50", 256, window=10, image_size=224, on_gpu=True),
        Workload("vit_small", 256, window=10, image_size=224, on_gpu=True),
    ]
    if toy:
        jobs = [Workload("small", 8, window=2), Workload("vit_tiny", 4, window=2, image_size=48)]
    calls = {}
    for job in jobs:
        calls[f"{job.encoder}: jaxcl"] = Call("steps:timed", ({}, settings(job), job.window))
        calls[f"{job.encoder}: tuned PyTorch"] = Call("peer_torch:train_without_views", (job,))
    calls |= {f"{job.encoder}: lightly": Call("peer_lightly:train", (job,)) for job in jobs}
    found = session.measure_in_turns(calls, turn_seconds=15)
    rows = []
    for name, result in sorted(found.items()):
        lead = _ms(result) / _ms(found[f"{name.partition(':')[0]}: jaxcl"])
        figures = (result.get(key, math.nan) for key in ("spread", "compile_seconds"))
        rate, peak = (result.get(key, math.nan) for key in ("images_per_second", "peak_bytes"))
        rows.append([name, _ms(result), rate, lead, peak / 2**30, *figures])
    header = ["step", "ms", "images/s", "jaxcl's lead", "peak GiB", "spread", "compile s"]
    session.show(f"SimCLR on {device}; tuned PyTorch makes no views", header, rows)
    for job in jobs:
        _show_scopes(session, job.encoder, found[f"{job.encoder}: jaxcl"])


def parity(session: Session) -> None:
    """One whole bfloat16 step against float32; losses, probes and views."""
    device = _start(session)
    untuned = {"XLA_FLAGS": "--xla_gpu_autotune_level=0"}  # Twenty steps must compile in time.
    calls = {
        name: Call("parity:step_errors", _step(session, name, {"train.batch_size": 32}), untuned)
        for name in _chosen(session)
    }
    calls["parts"] = Call("parity:errors", (_platform(session),))
    found = session.measure_in_turns(calls, turn_seconds=1)
    parts = found.pop("parts")
    rows = [[name, form, *errors] for name in found for form, errors in found[name].items()]
    title = f"Relative error against plain float32, on {device}"
    session.show(title, ["encoder", "step", "loss", "gradient"], rows)
    session.show("Largest error against float64", ["of", "error"], list(parts.items()))


def switches(session: Session) -> None:
    """Each setting under `kernels` both ways, with measured time beside modelled time."""
    device, calls = _start(session), {}
    for name in _chosen(session):
        variants = {"tuned": workloads.TUNED, "plain": workloads.PLAIN}
        variants |= {f"no {switch}": {f"kernels.{switch}": False} for switch in _SWITCHES[name]}
        for variant, changes in variants.items():
            window = 20 if name == "ResNet-18" else 5
            calls[f"{name}, {variant}"] = Call(
                "steps:timed", (*_step(session, name, changes), window)
            )
    found = session.measure_in_turns(calls, turn_seconds=6)
    keys = ("step_ms", "modelled_ms", "spread", "compile_seconds")
    rows = [[name, *(result.get(key, math.nan) for key in keys)] for name, result in found.items()]
    header = ["step", "measured ms", "modelled ms", "spread", "compile s"]
    session.show(f"With views, on {device}", header, rows)
    for name in _chosen(session):
        _show_scopes(session, name, found[f"{name}, tuned"])


def files(session: Session) -> None:
    """`jaxcl pretrain` of ResNet-50 on JPEG files, from --photos or made on the spot."""
    device = _start(session)
    job = Workload("resnet50", 256, window=10, image_size=224, on_gpu=True)
    if session.options.toy:
        job = Workload("small", 8, window=2, image_size=48)
    with tempfile.TemporaryDirectory() as scratch:
        if not session.options.photos:
            _write_photos(Path(scratch, "train"), 16 * job.batch_size)
        job = dataclasses.replace(job, data=session.options.photos or scratch)
        found = session.measure("files", "ours:train_from_files", job)
    keys = ("images_per_second", "spread", "save_seconds")
    rows = [[name, *(result[key] for key in keys)] for name, result in found.items()]
    session.show(
        f"{job.encoder} on {device}", ["images", "images/s", "spread", "last save s"], rows
    )


def race(session: Session) -> None:
    """`jaxcl run cifar10_fast` against the clock, compilation included. It needs --cifar10."""
    toy = {"model.width": 0.125, "train.steps": 4, "train.batch_size": 32, "model.encoder": "small"}
    changes = {"data.source": session.folder("cifar10"), "devices.require": _platform(session)}
    device = _start(session)
    found = session.measure("race", "ours:race", changes | (toy if session.options.toy else {}))
    session.show(f"cifar10_fast on {device}", ["measure", "value"], list(found.items()))


def _start(session: Session) -> str:
    """Sets the deadline, and gives the name of the device that JAX is on."""
    session.deadline = time.monotonic() + _SECONDS
    if not (found := session.measure("machine", "ours:machine", _platform(session))):
        raise SystemExit("JAX is not on a GPU, so nothing was timed; --toy rehearses on the CPU")
    return found["device"] + (", as a toy rehearsal" if session.options.toy else "")


def _platform(session: Session) -> str:
    return "any" if session.options.toy else "gpu"


def _chosen(session: Session) -> list[str]:
    return ["ResNet-18"] if session.options.toy else list(_STEPS)


def _step(session: Session, name: str, changes: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    config, usual = _STEPS[name]
    toy = _TOY if session.options.toy else {}
    return config, {**usual, **changes, **toy, "devices.require": _platform(session)}


def _show_scopes(session: Session, name: str, result: Mapping[str, Any]) -> None:
    if rows := [[scope, *times] for scope, times in result.get("scopes", {}).items()]:
        session.show(name, ["scope", "measured ms", "modelled ms"], rows)


def _ms(result: Mapping[str, Any]) -> float:
    return result.get("step_ms", math.nan)


def _write_photos(folder: Path, count: int) -> None:
    for number, picture in enumerate(workloads.random_pictures(count, 400)):
        (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / f"{number % 2}/{number}.jpg", quality=90)
