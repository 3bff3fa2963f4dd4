"""The one training loop."""

import contextlib
import time
from collections.abc import Sequence

import jax
import numpy as np

from jaxcl.data.feed import Feed
from jaxcl.runtime import checkpoints, devices
from jaxcl.runtime.digests import digest
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.messages import say
from jaxcl.runtime.run_folder import RunFolder
from jaxcl.train.logbook import Logbook
from jaxcl.train.monitors import KnnMonitor, Profiler, save_sample_views
from jaxcl.train.plan import Plan
from jaxcl.train.state import State, initial_state
from jaxcl.train.step import Metrics, build_step


def train(plan: Plan, folder: RunFolder) -> None:
    """Trains from the newest checkpoint in `folder`, or from the start, to the last step."""
    experiment, dataset, total = plan.experiment, plan.dataset, plan.recipe.total_steps
    state = _starting_state(plan, folder)
    start = int(state.progress.step)
    if start == total:
        say(f"Pretraining is already at its last step, {total}")
        return
    feed = Feed(dataset.train, dataset.label, experiment.data, plan.mesh)
    steps = plan.steps_from(start, feed.is_resident)
    say(
        f"Training {experiment.model.encoder} with {experiment.method.name} on "
        f"{len(plan.order.rows):,} examples, {'on the device' if feed.is_resident else 'streamed'},"
        f" in {plan.precision}" + (f", resuming at step {start}" if start else "")
    )
    if not (experiment.is_text or folder.views.exists()):
        save_sample_views(plan, feed, folder)

    take_steps = build_step(plan.mesh, plan.precision, steps.step)
    state, numbers = devices.replicate((state, plan.recipe), plan.mesh)
    record = {
        "config": experiment.as_json(),
        "total_steps": total,
        "num_classes": dataset.num_classes,
        "num_examples": len(dataset.train),
        "data_digest": dataset.digest,
    }
    saving, monitor = experiment.checkpoint, KnnMonitor(plan, start)
    with (
        checkpoints.CheckpointWriter(folder.checkpoints, saving.keep, record) as writer,
        Logbook(folder, experiment.log, start, total) as logbook,
        Profiler(folder, experiment.log.profile_steps) as profiler,
        contextlib.closing(feed.dispatches(plan.order, steps)) as dispatches,
    ):
        pending: list[Metrics] = []
        logged_step, logged_at, saved_at = start, time.perf_counter(), time.perf_counter()
        for first, (data, indices) in zip(steps, dispatches, strict=True):
            state, metrics = take_steps(state, data, indices, numbers)
            pending.append(metrics)
            step = first + steps.step
            profiler.after(step, metrics)
            save = step == total or bool(saving.every_steps and step % saving.every_steps == 0)
            if not (save or step % experiment.log.every_steps == 0):
                continue

            values = _wait_for(pending, step)  # The host waits for the devices only here.
            now = time.perf_counter()
            images = (step - logged_step) * experiment.train.batch_size
            values["epoch"] = step / plan.order.steps_per_epoch
            values["images_per_second"] = images / (now - logged_at)
            logbook.write(step, values | monitor.measure(step, state.weights))
            pending, logged_step, logged_at = [], step, now
            if save or (saving.every_minutes and now - saved_at >= 60 * saving.every_minutes):
                _save(writer, step, state)
                saved_at = now


def _starting_state(plan: Plan, folder: RunFolder) -> State:
    shapes = jax.eval_shape(initial_state, plan.recipe)
    saved = checkpoints.read_newest(folder.checkpoints, shapes._asdict())
    return initial_state(plan.recipe, plan.encoder) if saved is None else State(**saved)


def _wait_for(pending: Sequence[Metrics], step: int) -> dict[str, float]:
    """Averages each metric over the steps since the last log point."""
    fetched = jax.device_get(pending)
    series = {name: np.concatenate([metrics[name] for metrics in fetched]) for name in fetched[0]}
    finite = np.isfinite(series["loss"])
    if not finite.all():
        raise _diverged("loss", step - len(finite) + int(finite.argmin()) + 1)
    return {name: float(values.mean()) for name, values in series.items()}


def _save(writer: checkpoints.CheckpointWriter, step: int, state: State) -> None:
    # A copy on the host is safe from donation, and names no device.
    state = jax.tree.map(np.array, jax.device_get(state))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
        raise _diverged("state", step)
    writer.save(step, state._asdict(), digest(*jax.tree.leaves(state.weights)))


def _diverged(what: str, step: int) -> JaxclError:
    return JaxclError(
        f"the {what} is not finite at step {step}; earlier checkpoints are untouched. "
        "Try a lower optimizer.learning_rate, or train.precision=float32, in a new workdir"
    )
