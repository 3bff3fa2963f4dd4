"""Where a step's time goes, by named scope."""

import collections
import glob
import re
import tempfile

import jax

import jaxcl
from benchmarks.ours import settings
from benchmarks.workloads import Workload
from jaxcl.data import load_dataset
from jaxcl.data.feed import Feed
from jaxcl.runtime import devices
from jaxcl.train import build_step, initial_state
from jaxcl.train.plan import make_plan

_INSTRUCTION = re.compile(r'^\s*(?:ROOT )?%(\S+) = .*op_name="([^"]*)"', re.MULTILINE)
_SCOPE = re.compile(r"\b(views|loss|update|head|bn\d|conv\d|downsample_\d|encoder)\b")


def shares(workload: Workload) -> dict[str, float]:
    experiment = jaxcl.load_config({}, settings(workload))
    plan = make_plan(
        experiment, load_dataset(experiment.data), devices.make_mesh(experiment.devices)
    )
    feed = Feed(plan.dataset.train, plan.dataset.label, experiment.data, plan.mesh)
    data, indices = next(feed.dispatches(plan.order, range(1)))
    state, numbers = devices.replicate((initial_state(plan.recipe), plan.recipe), plan.mesh)
    step = build_step(plan.mesh, plan.precision).lower(state, data, indices, numbers).compile()
    paths = dict(_INSTRUCTION.findall(step.as_text() or ""))

    state, _ = jax.block_until_ready(step(state, data, indices, numbers))
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            jax.block_until_ready(step(state, data, indices, numbers))
        trace = jax.profiler.ProfileData.from_file(glob.glob(f"{folder}/*/*/*/*.xplane.pb")[0])
    planes = [plane for plane in trace.planes if "/device:" in plane.name] or list(trace.planes)
    spent: collections.Counter[str] = collections.Counter()
    for event in (event for plane in planes for line in plane.lines for event in line.events):
        name = dict(event.stats).get("hlo_op")
        if name and not name.startswith("while"):  # A loop's body is counted by itself.
            spent[_scope(paths.get(name, ""))] += event.duration_ns
    return {scope: time / spent.total() for scope, time in spent.most_common()}


def _scope(path: str) -> str:
    scopes = _SCOPE.findall(path) or ["other"]
    name = "head" if "head" in scopes else re.sub(r"_?\d", "", scopes[-1])
    return f"{name}, backward" if "transpose(" in path else name
