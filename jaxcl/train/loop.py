"""The one training loop."""

import contextlib
import time
from collections.abc import Sequence

import jax
import numpy as np

from jaxcl.data.feed import Feed
from jaxcl.runtime import devices
from jaxcl.runtime.errors import Stopped
from jaxcl.runtime.logs import logger
from jaxcl.runtime.memory import if_memory_runs_out
from jaxcl.storage import checkpoints
from jaxcl.storage.lease import Lease
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train.monitors import KnnMonitor
from jaxcl.train.plan import Plan
from jaxcl.train.recorder import Recorder, diverged
from jaxcl.train.state import TrainState, initial_state
from jaxcl.train.step import Metrics, build_step
from jaxcl.train.stopping import PreemptionHandler

_LESS_MEMORY = "lower train.batch_size, or set model.remat=True or data.placement=stream"


@if_memory_runs_out("training", _LESS_MEMORY)
def train(plan: Plan, folder: RunFolder, lease: Lease) -> None:
    """Trains from the newest checkpoint in `folder`, or from the start, to the last step."""
    experiment, dataset, total = plan.experiment, plan.dataset, plan.recipe.total_steps
    state = _starting_state(plan, folder)
    start = int(state.progress.step)
    if start == total:
        logger.info(f"Pretraining is already at its last step, {total}")
        return
    feed = Feed(dataset.train, dataset.label, experiment.data, plan.mesh)
    steps = plan.steps_from(start, feed.is_resident)
    place = "on the device" if feed.is_resident else "streamed"
    logger.info(
        f"Training {experiment.model.encoder} with {experiment.method.name} on "
        f"{len(plan.order.rows):,} examples, {place}, in {plan.precision}"
        + (f", resuming at step {start}" if start else "")
    )

    take_steps = build_step(
        plan.mesh, plan.precision, steps.step, **plan.recipe.kernels.compiler_options
    )
    state, recipe, frozen = devices.replicate((state, plan.recipe, plan.frozen), plan.mesh)
    saving, monitor = experiment.checkpoint, KnnMonitor(plan, start)
    with (
        PreemptionHandler(plan.mesh, saving.every_minutes) as preemption,
        Recorder(plan, feed, folder, lease, start) as recorder,
        contextlib.closing(feed.dispatches(plan.order, steps)) as dispatches,
    ):
        pending: list[Metrics] = []
        logged_step, logged_at, overdue = start, time.perf_counter(), False
        for first, (data, indices) in zip(steps, dispatches, strict=True):
            step_config = recipe.replace(phase=plan.phase_at(first))
            state, metrics = take_steps(state, data._replace(frozen=frozen), indices, step_config)
            pending.append(metrics)
            step, request = first + steps.step, preemption.after(metrics)
            recorder.profile(step, metrics)
            overdue |= request.time_to_save
            is_due = bool(saving.every_steps and step % saving.every_steps == 0)
            save = is_due or step == total or request.signal
            if not (save or step % experiment.log.every_steps == 0):
                continue

            values = _wait_for(pending, step)  # The devices run dry only here.
            now = time.perf_counter()
            images = (step - logged_step) * experiment.train.batch_size
            values["epoch"] = step / plan.order.steps_per_epoch
            values["images_per_second"] = images / (now - logged_at)
            if not request.signal:
                values |= monitor.measure(step, state.weights)
            recorder.log(step, values)
            pending, logged_step, logged_at = [], step, now
            if save or overdue:
                recorder.save(step, state)
                overdue = False
            if request.signal:
                break
    if received := preemption.last_signal():
        raise Stopped(received, f"saved step {step}")


def _starting_state(plan: Plan, folder: RunFolder) -> TrainState:
    shapes = jax.eval_shape(initial_state, plan.recipe)
    saved = checkpoints.read_newest(folder.checkpoints, shapes._asdict())
    return initial_state(plan.recipe, plan.encoder) if saved is None else TrainState(**saved)


def _wait_for(pending: Sequence[Metrics], step: int) -> dict[str, float]:
    """Averages each metric over the steps since the last log point."""
    fetched = jax.device_get(pending)
    series = {name: np.concatenate([metrics[name] for metrics in fetched]) for name in fetched[0]}
    finite = np.isfinite(series["loss"])
    if not finite.all():
        raise diverged("loss", step - len(finite) + int(finite.argmin()) + 1)
    return {name: float(values.mean()) for name, values in series.items()}
