"""The first stage: from a config to checkpoints."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
from etils import epath
from jax.sharding import Mesh

from jaxcl.config import ConfigLike, Overrides, load_config, with_absolute_paths
from jaxcl.data import Dataset, DataSettings, load_dataset, text
from jaxcl.pipeline.task_configs import check_tasks
from jaxcl.pipeline.weights import starting_encoder, with_text_model
from jaxcl.runtime import checkpoints, devices, hosts
from jaxcl.runtime.compilation import cache_compilations
from jaxcl.runtime.digests import digest
from jaxcl.runtime.dotted import flatten, nest
from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.runtime.files import PathLike, write_bytes
from jaxcl.runtime.hosts import connect_hosts
from jaxcl.runtime.lease import Lease
from jaxcl.runtime.messages import say
from jaxcl.runtime.run_folder import RunFolder
from jaxcl.train.cost import count_cost
from jaxcl.train.experiment import Experiment
from jaxcl.train.loop import train
from jaxcl.train.plan import Plan, check_batch, make_plan
from jaxcl.train.rarity import rarity_digest

_DATASETS_KEPT = 8
_IDENTIFIED_BY_CONTENT = {
    "data": "data (its examples, labels or splits differ from those of data.source)",
    "weights": "model.weights",
    "rarity": "sampling.rarity_from",
}


def pretrain(
    config: ConfigLike, workdir: PathLike, overrides: Overrides | None = None
) -> epath.Path:
    """Trains an encoder, or resumes training it. Returns the workdir."""
    folder = RunFolder(workdir)
    with trained(load_config(config, overrides), folder, dataset_loader()):
        return folder.path


@contextlib.contextmanager
def trained(
    experiment: Experiment, folder: RunFolder, load: Callable[[DataSettings], Dataset]
) -> Iterator[Plan]:
    """Finishes training, and keeps other jobs out of the folder until the block ends."""
    connect_hosts()
    plan, digests = hosts.together(lambda: _prepare(experiment, folder, load))
    hosts.check_equal("settings", digest(plan.experiment.identity(), _pace(plan.experiment)))
    hosts.check_equal("data or starting weights", digests)
    lease = Lease(folder.path, experiment.checkpoint.lease_seconds)
    with lease.held():
        hosts.on_leader(lambda: _claim(plan.experiment, folder, digests))
        train(plan, folder, lease)
        yield plan


def _prepare(
    experiment: Experiment, folder: RunFolder, load: Callable[[DataSettings], Dataset]
) -> tuple[Plan, dict[str, Any]]:
    """Makes every check, the quick ones first, and writes nothing."""
    experiment = with_text_model(experiment)
    stored_claim(experiment, folder)
    mesh = start_devices(experiment)
    check_batch(experiment.train.batch_size, mesh)
    encoder, dataset = starting_encoder(experiment), load(experiment.data)
    plan = make_plan(with_absolute_paths(experiment), dataset, mesh)
    check_tasks(experiment, load, mesh)
    cost = count_cost(plan.recipe.learner, experiment.train.batch_size)  # Also checks the model.
    flops = cost["flops_per_step"] * plan.recipe.total_steps
    say(f"Model: {cost['encoder_parameters']:,} encoder parameters; {flops:.3g} FLOPs to train")
    rarity_from = experiment.sampling.rarity_from
    digests = {
        "data": dataset.digest,
        "weights": encoder and digest(*jax.tree.leaves(encoder)),
        "rarity": rarity_from and rarity_digest(rarity_from),
    }
    return dataclasses.replace(plan, encoder=encoder), digests


def _pace(experiment: Experiment) -> tuple[object, ...]:
    """Gives the settings that do not change results, but say when hosts wait for each other."""
    train, data = experiment.train, experiment.data
    sections = experiment.log, experiment.checkpoint, experiment.features
    return *sections, train.steps_per_dispatch, data.placement, len(experiment.tasks)


def _claim(experiment: Experiment, folder: RunFolder, digests: dict[str, Any]) -> None:
    stored = stored_claim(experiment, folder)  # Again: another job may have come and gone.
    for name, what in _IDENTIFIED_BY_CONTENT.items():
        if stored and stored["digests"][name] != digests[name]:
            raise JaxclError(f"{folder.path} holds a run with other {what}: choose another workdir")
    folder.claim(experiment.as_json(), digests)
    for leftover in (folder.views, folder.tokenizer):
        if stored is None and leftover.exists():
            leftover.unlink()
    if experiment.is_text:  # Later stages then need neither the Hub nor the model's folder.
        write_bytes(folder.tokenizer, text.tokenizer_file(experiment.data).read_bytes())


def dataset_loader() -> Callable[[DataSettings], Dataset]:
    """Gives a function that remembers the data sets that it has just opened."""
    return functools.lru_cache(_DATASETS_KEPT)(open_dataset)


def start_devices(experiment: Experiment) -> Mesh:
    connect_hosts()
    cache_compilations()
    mesh = devices.make_mesh(experiment.devices)
    say(f"Devices: {devices.describe(mesh)}")
    return mesh


def open_dataset(settings: DataSettings) -> Dataset:
    dataset = load_dataset(settings)
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
    if dataset.evaluation is None:
        say(f"Data: {sizes}; no labels")
    else:
        say(f"Data: {sizes}; {dataset.num_classes} classes; scored on {dataset.evaluation_note}")
    if unseen := dataset.unseen_classes():
        say(f"These classes are scored but have no training example: {listing(unseen)}")
    return dataset


def stored_claim(experiment: Experiment, folder: RunFolder) -> dict[str, Any] | None:
    """Gives what `RunFolder.stored` does, and refuses a run with other settings."""
    stored = folder.stored()
    # A run that failed at its first steps, say for lack of memory, has nothing to lose.
    if stored is None or not _has_progress(folder):
        return None
    now, settings = experiment.identity(), flatten(stored["config"])
    for key, part in experiment.parts().items():  # A user's file may have moved since.
        if os.path.basename(settings[key]) == now[key]:
            settings[key] = part
    before = load_config(nest(settings)).identity()
    changed = [key for key in now | before if now.get(key) != before.get(key)]
    if changed:
        changes = listing((f"{k} was {before.get(k)!r}, not {now.get(k)!r}" for k in changed), 3)
        raise JaxclError(
            f"{folder.path} holds a different experiment ({changes}): choose another workdir"
        )
    return stored


def _has_progress(folder: RunFolder) -> bool:
    later = folder.features.exists() or folder.results.exists()
    return bool(later or checkpoints.saved_steps(folder.checkpoints) or folder.read_metrics())
