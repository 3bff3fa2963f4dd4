"""Checks a run against its data and devices, and works out its steps."""

import bisect
import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jaxcl.data import Dataset
from jaxcl.data.labels import find_column
from jaxcl.data.order import Order
from jaxcl.data.subsets import thin
from jaxcl.methods import Model
from jaxcl.runtime import devices
from jaxcl.runtime.errors import JaxclError, counted
from jaxcl.runtime.precision import Precision
from jaxcl.train import input_spec
from jaxcl.train.config import TrainConfig
from jaxcl.train.cost import count_cost
from jaxcl.train.rarity import crowding_in
from jaxcl.train.state import StepConfig

_STEPS_PER_DISPATCH = 10


@dataclasses.dataclass(frozen=True)
class Plan[Config: TrainConfig]:
    experiment: Config
    dataset: Dataset
    mesh: Mesh
    precision: Precision
    order: Order
    recipe: StepConfig  # That of the first phase.
    encoder: dict[str, Any] | None = None  # Variables to start from.
    frozen: Mapping[str, Model] | None = None

    @property
    def phase_starts(self) -> list[int]:
        count = self.experiment.views.phases
        shares = self.experiment.train.phase_ends or [n / count for n in range(1, count)]
        return [round(share * self.recipe.total_steps) for share in (0, *shares)]

    def phase_at(self, step: int) -> int:
        return bisect.bisect(self.phase_starts, step) - 1

    @functools.cached_property
    def cost(self) -> dict[str, int]:
        """Gives what `count_cost` does, with the FLOPs of the mean step."""
        total, batch_size = self.recipe.total_steps, self.experiment.train.batch_size
        flops = 0
        for phase, (start, end) in enumerate(itertools.pairwise([*self.phase_starts, total])):
            cost = count_cost(self.recipe.replace(phase=phase), batch_size, self.frozen)
            flops += (end - start) * cost["flops_per_step"]
        return cost | {"flops_per_step": flops // total}

    def steps_from(self, start: int, resident: bool) -> range:
        """Gives the first step of each dispatch. One length serves all, so one program does."""
        experiment, total = self.experiment, self.recipe.total_steps
        fuses = resident and devices.first_device(self.mesh).platform != "cpu"
        most = experiment.train.steps_per_dispatch or (_STEPS_PER_DISPATCH if fuses else 1)
        saves = experiment.checkpoint.every_steps or 0
        common = math.gcd(start, total, experiment.log.every_steps, saves, *self.phase_starts)
        return range(start, total, max(size for size in range(1, most + 1) if common % size == 0))


def check_batch(experiment: TrainConfig, mesh: Mesh) -> None:
    batch_size, group = experiment.train.batch_size, experiment.model.batch_norm_group
    unit = mesh.size * (group or 1)
    if batch_size % unit:
        groups = f" in whole groups of {group} (model.batch_norm_group)" if group else ""
        raise JaxclError(
            f"train.batch_size {batch_size} does not divide among {counted(mesh.size, 'device')}"
            f"{groups}: try {math.ceil(batch_size / unit) * unit}"
        )


def make_plan[Config: TrainConfig](
    experiment: Config, dataset: Dataset, mesh: Mesh
) -> Plan[Config]:
    experiment = input_spec.with_dataset(experiment, dataset)
    train, available = experiment.train, training_rows(experiment, dataset)
    rows = _thinned(available, experiment, dataset)
    check_batch(experiment, mesh)
    if train.batch_size > len(rows):
        largest = len(rows) // mesh.size * mesh.size
        fix = f"set it to {largest} or less" if largest > 1 else "add examples or use fewer devices"
        raise JaxclError(
            f"train.batch_size {train.batch_size} exceeds the {len(rows)} training examples: {fix}"
        )
    if experiment.log.knn_every_epochs and dataset.evaluation is None:
        raise JaxclError("the kNN monitor needs labels: set log.knn_every_epochs=None")
    if experiment.probe.label:
        find_column("probe.label", experiment.probe.label, dataset.class_names)
    order = Order(rows, train.batch_size, experiment.seed, _weights(rows, experiment, dataset))
    full_epoch = len(available) // train.batch_size  # A skewed run takes as many steps.
    total = train.steps or train.epochs * full_epoch
    # A run that is cut short must still reach its peak rate.
    warmup = min(round(train.warmup_epochs * full_epoch), total // 2)
    spec = experiment.model_spec(dataset.num_classes, len(dataset.train))
    step_config = experiment.step_config(spec, total, order.steps_per_epoch, warmup, mesh)
    return Plan(experiment, dataset, mesh, experiment.precision_on(mesh), order, step_config)


def training_rows(experiment: TrainConfig, dataset: Dataset) -> np.ndarray:
    method, labels = experiment.method, dataset.train.columns[dataset.label]
    if method.uses_labels and dataset.evaluation is None:
        raise JaxclError(
            f"method {method.name!r} needs labels, and {experiment.data.source} has "
            "fewer than two classes: set data.label, or method.name=simclr"
        )
    # Labels that the encoder has seen could not tell which layer generalises.
    rows = np.flatnonzero(~(dataset.for_validation & method.uses_labels))
    return method.select_rows(rows, labels, experiment.seed)


def _thinned(rows: np.ndarray, experiment: TrainConfig, dataset: Dataset) -> np.ndarray:
    if not experiment.sampling.skews:
        return rows
    columns, label = dataset.train.columns, dataset.label
    shares = experiment.sampling.shares(columns, dataset.class_names, label)
    return rows[thin(shares[rows], columns[label][rows], np.random.default_rng(experiment.seed))]


def _weights(rows: np.ndarray, experiment: TrainConfig, dataset: Dataset) -> np.ndarray | None:
    """Draws an example the less often, the more there are like it."""
    sampling = experiment.sampling
    if sampling.balance_by and sampling.rarity_from:
        raise JaxclError("set sampling.balance_by or sampling.rarity_from, not both")
    if sampling.balance_by:
        return sampling.group_sizes(dataset.train.columns, rows) ** -sampling.power
    if sampling.rarity_from:
        return crowding_in(sampling.rarity_from, dataset.train, rows) ** -sampling.power
    return None
