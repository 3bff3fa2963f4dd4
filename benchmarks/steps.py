"""jaxcl's compiled step, views included, on random pictures that lie on the device."""

import collections
import glob
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxcl
from benchmarks import workloads
from benchmarks.isolate import wait_for_turn
from jaxcl import roofline
from jaxcl.config.experiment import Experiment
from jaxcl.data.feed import Resident
from jaxcl.data.sources.text import PADDING
from jaxcl.pipeline.lowering import stand_in_step_config
from jaxcl.pipeline.resources import start_devices
from jaxcl.runtime import devices
from jaxcl.train import build_step, initial_state


class Trainer:
    def __init__(self, config: Any, changes: dict[str, Any]) -> None:
        self.experiment = experiment = jaxcl.load_config(config, changes | {"devices.count": 1})
        self.mesh = start_devices(experiment)
        self.fused, batch_size = (
            experiment.train.steps_per_dispatch or 1,
            experiment.train.batch_size,
        )
        count = workloads.RANDOM_BATCHES * batch_size
        rows = np.random.default_rng(0).permutation(count).astype("i")
        data = Resident(_random_examples(experiment, count) | {"label": rows % 10})
        step_config = stand_in_step_config(experiment, self.mesh)
        self.state, data, step_config = devices.replicate(
            (initial_state(step_config), data, step_config), self.mesh
        )
        indices = devices.shard(np.resize(rows, (self.fused, batch_size)), self.mesh, axis=1)
        self._arguments = data, indices, step_config
        precision, options = (
            experiment.precision_on(self.mesh),
            step_config.kernels.compiler_options,
        )
        step = build_step(self.mesh, precision, self.fused, **options)
        self.compiled = step.lower(self.state, *self._arguments).compile()

    def take_steps(self, count: int) -> float:
        """Gives the last loss."""
        for _ in range(-(-count // self.fused)):
            self.state, metrics = self.compiled(self.state, *self._arguments)
        return float(np.asarray(metrics["loss"])[-1])


def _random_examples(experiment: Experiment, count: int) -> dict[str, np.ndarray]:
    if not experiment.is_text:
        images = workloads.random_pictures(count, experiment.data.largest_stored_side)
        return {"image": images, "aspect": np.ones(count, "f")}
    draw, most = np.random.default_rng(0).integers, experiment.data.max_tokens
    tokens = draw(experiment.model.bert.vocabulary, size=(count, most), dtype="i")
    return {"tokens": np.where(np.arange(most) < draw(2, most + 1, (count, 1)), tokens, PADDING)}


def timed(config: Any, changes: dict[str, Any], window: int) -> dict[str, Any]:
    """Times the step in steady windows, and sets its profile beside the roofline model's."""
    started = time.perf_counter()
    _compile_apart(config, changes)
    compile_seconds = time.perf_counter() - started
    trainer = Trainer(config, changes)
    wait_for_turn()
    seconds = workloads.time_windows(lambda: trainer.take_steps(window))
    found: dict[str, Any] = workloads.speeds(seconds, window, trainer.experiment.train.batch_size)
    device = devices.first_device(trainer.mesh)
    memory: Any = trainer.compiled.memory_analysis()
    found |= {
        "device": device.device_kind,
        "jax": jax.__version__,
        "compile_seconds": compile_seconds,
        "scratch_bytes": memory.temp_size_in_bytes,
        "peak_bytes": (device.memory_stats() or {}).get("peak_bytes_in_use", 0),
        "loss": trainer.take_steps(1),
    }
    if not np.isfinite(found["loss"]):
        raise ValueError("the loss is not finite")
    return found | _profile(trainer)


def _compile_apart(config: Any, changes: dict[str, Any]) -> None:
    """Fills the cache from a process that gives the autotuner's memory back to the other jobs."""
    child = multiprocessing.get_context("spawn").Process(target=_compile, args=(config, changes))
    child.start()
    child.join()


def _compile(config: Any, changes: dict[str, Any]) -> None:
    os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "platform"
    Trainer(config, changes)


def _profile(trainer: Trainer) -> dict[str, Any]:
    """Gives the modelled time, and each scope's measured and modelled ms."""
    kind = devices.first_device(trainer.mesh).device_kind.lower()
    if not (card := next((card for name, card in roofline.CARDS.items() if name in kind), None)):
        return {}
    launches = roofline.launches_of(trainer.compiled.as_text() or "", card)
    measured = _kernel_seconds(lambda: trainer.take_steps(1))
    scopes: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
    for launch in launches:
        seconds = np.array([measured.pop(launch.name, 0), launch.seconds])
        scopes[roofline.scope_of(launch.path)] += 1000 * seconds / trainer.fused
    scopes["other"][0] += 1000 * sum(measured.values()) / trainer.fused
    return {
        "modelled_ms": sum(modelled for _, modelled in scopes.values()),
        "scopes": {scope: list(times) for scope, times in sorted(scopes.items())},
    }


def _kernel_seconds(work: Callable[[], object]) -> dict[str, float]:
    """Gives the card's time for each instruction of the compiled program."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            work()
        trace = jax.profiler.ProfileData.from_file(glob.glob(f"{folder}/*/*/*/*.xplane.pb")[0])
    seconds: dict[str, float] = collections.defaultdict(float)
    for plane in trace.planes:
        for line in plane.lines if "/device:" in plane.name else ():
            for event in line.events:
                seconds[str(dict(event.stats).get("hlo_op"))] += event.duration_ns / 1e9
    return seconds
