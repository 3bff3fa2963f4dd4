"""Every command, through the command line and through Python, with a network too small to count."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

_SMALL = 10_000  # Rows. The theory reads no data, so once is enough.
_TINY = {
    "data": {"source": "data", "image_size": 16},
    "model": {"width": 0.25, "head_width": 32, "head_output": 16},
    "train": {"steps": 20, "batch_size": 128},
    "sweep": {"seeds": [0, 1]},
}
_COMMANDS = {
    "configs": "configs",
    "pretrain": "pretrain config.json --workdir {}/run",
    "extract": "extract {}/run",
    "probe": "probe {}/run",
    "report": "report {}/run",
    "run, finished": "run config.json --workdir {}/run",
    "export": "export {}/run --out {}/encoder.safetensors",
    "sweep of 2": "sweep config.json --workdir {}/sweep",
    "audit of 1": "audit {}/run --split train --groups group --out {}/audit",
    "audit of 1 and 1": "audit {}/run --balanced {}/sweep/runs/base/seed1 --split train --out {}",
    "theory": "theory --workdir {}/theory",
}


def seconds(rows: int) -> dict[str, list[float]]:
    """Times each command in a new process, and then as a call in one that has imported jaxcl."""
    import jaxcl.cli
    import jaxcl.studies

    commands = {n: c for n, c in _COMMANDS.items() if n != "theory" or rows <= _SMALL}

    def time_each(folder: str, execute: Callable[[list[str]], int]) -> list[float]:
        times = []
        for command in commands.values():
            started = time.perf_counter()
            if execute(command.replace("{}", folder).split()):
                raise RuntimeError(f"{command} failed")
            times.append(time.perf_counter() - started)
        return times

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        _write_data(rows)
        program = [sys.executable, "-m", "jaxcl"]
        shell = time_each("shell", lambda arguments: subprocess.call([*program, *arguments]))
        with contextlib.redirect_stdout(io.StringIO()):
            python = time_each("python", jaxcl.cli.main)
    return {name: list(pair) for name, *pair in zip(commands, shell, python, strict=True)}


def _write_data(rows: int) -> None:
    rng = np.random.default_rng(0)
    colours = rng.integers(0, 30, (10, 1, 1, 3), np.uint8)
    Path("data").mkdir()
    Path("config.json").write_text(json.dumps(_TINY))
    for split, count in {"train": rows, "test": rows // 5}.items():
        labels, groups = rng.integers(10, size=count), rng.integers(2, size=count)
        images = rng.integers(0, 200, (count, 16, 16, 3), np.uint8) + colours[labels]
        np.savez(f"data/{split}.npz", image=images, label=labels, group=groups)


def large_audit(rows: int, width: int, classes: int, allocation: bool) -> dict[str, float]:
    """Times RH alone, and a whole audit with its report, for one encoder a side stored as .npy."""
    import jaxcl
    from benchmarks.workloads import peak_host_bytes

    rng = np.random.default_rng(0)
    labels, centres = rng.integers(classes, size=rows), rng.standard_normal((classes, width), "f")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name in ("skewed", "balanced"):
            np.save(name, rng.standard_normal((rows, width), "f") + centres[labels])
        started = time.perf_counter()
        sides = [np.load(f"{name}.npy", mmap_mode="r") for name in ("skewed", "balanced")]
        jaxcl.harms.representation_harm(*sides, labels, 0)
        between = time.perf_counter()
        jaxcl.audit(
            "skewed.npy", balanced="balanced.npy", labels=labels, allocation=allocation, out="."
        )
        times = {"RH": between - started, "audit": time.perf_counter() - between}
    return times | {"peak GiB": peak_host_bytes() / 2**30}
