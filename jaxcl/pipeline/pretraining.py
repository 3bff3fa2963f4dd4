"""The first stage: from a config to checkpoints."""

import os
from typing import Any

from etils import epath
from jax.sharding import Mesh

from jaxcl.config import ConfigLike, Overrides, load_config, with_absolute_paths
from jaxcl.data import Dataset, DataSettings, load_dataset
from jaxcl.runtime import cpu, devices
from jaxcl.runtime.compilation import cache_compilations
from jaxcl.runtime.dotted import flatten, nest
from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.runtime.files import PathLike
from jaxcl.runtime.messages import say
from jaxcl.runtime.run_folder import RunFolder
from jaxcl.train.experiment import Experiment
from jaxcl.train.loop import train
from jaxcl.train.plan import Plan, check_batch, make_plan


def pretrain(
    config: ConfigLike, workdir: PathLike, overrides: Overrides | None = None
) -> epath.Path:
    """Trains an encoder, or resumes training it. Returns the workdir."""
    folder = RunFolder(workdir)
    train(prepare(load_config(config, overrides), folder), folder)
    return folder.path


def prepare(experiment: Experiment, folder: RunFolder) -> Plan:
    """Makes every check, the quick ones first, and only then writes to the folder."""
    stored_config, stored_digest = folder.stored() or (None, None)
    if stored_config is not None:
        _check_same_settings(stored_config, experiment, folder)
    mesh = start_devices(experiment)
    check_batch(experiment.train.batch_size, mesh)
    dataset = open_dataset(experiment.data)
    if stored_digest not in (None, dataset.digest):
        raise JaxclError(
            f"{folder.path} holds a run on other data: the images, labels or splits of "
            f"{experiment.data.source} differ from it. Choose another workdir"
        )
    plan = make_plan(with_absolute_paths(experiment), dataset, mesh)
    folder.claim(plan.experiment.as_json(), dataset.digest)
    return plan


def start_devices(experiment: Experiment) -> Mesh:
    cpu.keep_freed_memory()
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
    return dataset


def _check_same_settings(stored: dict[str, Any], experiment: Experiment, folder: RunFolder) -> None:
    now, settings = experiment.identity(), flatten(stored)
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
