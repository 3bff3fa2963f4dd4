"""Everything that training writes. Every host calls it, and only the leader touches the folder."""

import contextlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxcl.data.feed import Feed
from jaxcl.runtime import hosts
from jaxcl.runtime.errors import EveryHostError
from jaxcl.storage.checkpoints import CheckpointWriter
from jaxcl.storage.digests import digest
from jaxcl.storage.lease import Lease
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train.logbook import Logbook
from jaxcl.train.monitors import Profiler, save_sample_views
from jaxcl.train.plan import Plan
from jaxcl.train.state import TrainState
from jaxcl.train.step import Metrics


class Recorder(contextlib.AbstractContextManager["Recorder"]):
    def __init__(self, plan: Plan, feed: Feed, folder: RunFolder, lease: Lease, start: int) -> None:
        experiment, dataset, total = plan.experiment, plan.dataset, plan.recipe.total_steps
        self._lease, self._open = lease, contextlib.ExitStack()
        record = {
            "config": experiment.as_json(),
            "total_steps": total,
            "num_classes": dataset.num_classes,
            "num_examples": len(dataset.train),
            "data_digest": dataset.digest,
            "cost": plan.cost,
        }

        def begin() -> None:
            if not (experiment.is_text or folder.views.exists()):
                save_sample_views(plan, feed, folder)
            enter, keep = self._open.enter_context, experiment.checkpoint.keep
            self._writer = enter(CheckpointWriter(folder.checkpoints, keep, record))
            self._logbook = enter(Logbook(folder, experiment.log, start, total))
            self._profiler = enter(Profiler(self._logbook.local, experiment.log.profile_steps))

        hosts.on_leader(begin)

    def profile(self, step: int, metrics: Metrics) -> None:
        if hosts.is_leader():
            self._profiler.after(step, metrics)

    def log(self, step: int, values: Mapping[str, float]) -> None:
        def write() -> None:
            self._lease.check(at_once=False)
            self._writer.check()
            self._logbook.write(step, values)

        hosts.on_leader(write)

    def save(self, step: int, state: TrainState) -> None:
        # A copy on the host is safe from donation, and names no device.
        state = jax.tree.map(np.array, jax.device_get(state))
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise diverged("state", step)
        weights_digest = digest(*jax.tree.leaves(state.weights))
        hosts.check_equal(f"weights at step {step}", weights_digest)

        def write() -> None:
            self._lease.check()
            self._logbook.flush()  # Or a resumed run would lack these rows.
            self._writer.save(step, state._asdict(), weights_digest)

        hosts.on_leader(write)

    def __exit__(self, *error: Any) -> None:
        if error[0] is None:
            hosts.on_leader(self._open.close)
        else:
            self._open.__exit__(*error)


def diverged(what: str, step: int) -> EveryHostError:
    return EveryHostError(
        f"the {what} is not finite at step {step}; earlier checkpoints are untouched. "
        "Try a lower optimizer.learning_rate, or train.precision=float32, in a new workdir"
    )
