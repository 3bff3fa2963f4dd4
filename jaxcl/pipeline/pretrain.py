"""The first stage: from a config to checkpoints."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
from etils import epath

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import ConfigLike, Overrides, load_config, with_absolute_paths
from jaxcl.features.embedder import layer_widths
from jaxcl.methods import Model
from jaxcl.methods.model import initial_weights
from jaxcl.pipeline.claims import claim, resumed
from jaxcl.pipeline.models import (
    digest_of,
    frozen_models,
    starting_encoder,
    with_weights_settings,
)
from jaxcl.pipeline.resources import Loader, dataset_loader, start_devices
from jaxcl.pipeline.task_configs import check_tasks
from jaxcl.runtime import hosts
from jaxcl.runtime.hosts import connect_hosts
from jaxcl.runtime.logs import logger
from jaxcl.storage.digests import digest
from jaxcl.storage.files import PathLike
from jaxcl.storage.lease import Lease
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train import input_spec
from jaxcl.train.loop import train
from jaxcl.train.plan import Plan, check_batch, make_plan
from jaxcl.train.rarity import rarity_digest


def pretrain(
    config: ConfigLike, workdir: PathLike, overrides: Overrides | None = None
) -> epath.Path:
    """Trains an encoder, or resumes training it. Returns the workdir."""
    folder = RunFolder(workdir)
    with trained(load_config(config, overrides), folder, dataset_loader()):
        return folder.path


@contextlib.contextmanager
def trained(experiment: Experiment, folder: RunFolder, load: Loader) -> Iterator[Plan[Experiment]]:
    """Finishes training, and keeps other jobs out of the folder until the block ends."""
    connect_hosts()
    plan, digests = hosts.together(lambda: _prepare(experiment, folder, load))
    hosts.check_equal("settings", digest(plan.experiment.identity(), _pace(plan.experiment)))
    hosts.check_equal("data or starting weights", digests)
    lease = Lease(folder.path, experiment.checkpoint.lease_seconds)
    with lease.held():
        hosts.on_leader(
            lambda: claim(plan.experiment, folder, digests, input_spec.open_keys(experiment))
        )
        train(plan, folder, lease)
        yield plan


def _prepare(
    experiment: Experiment, folder: RunFolder, load: Loader
) -> tuple[Plan[Experiment], dict[str, Any]]:
    """Makes every check, the quick ones first, and writes nothing."""
    experiment = with_weights_settings(resumed(experiment, folder))
    mesh = start_devices(experiment)
    check_batch(experiment, mesh)
    dataset = load(experiment.data)
    plan = make_plan(with_absolute_paths(experiment), dataset, mesh)
    experiment, spec = plan.experiment, plan.recipe.spec
    logger.info(f"Inputs: {input_spec.describe(experiment)}")
    encoder, frozen = starting_encoder(experiment), frozen_models(experiment)
    plan = dataclasses.replace(plan, encoder=encoder, frozen=frozen)
    check_tasks(experiment, dataset, load, mesh)
    if blocks := experiment.features.layers:
        layer_widths(Model(spec, jax.eval_shape(initial_weights, spec, 0)), None, blocks)
    cost = plan.cost  # Counting it also checks the model and the optimiser.
    flops = cost["flops_per_step"] * plan.recipe.total_steps
    logger.info(
        f"Model: {cost['encoder_parameters']:,} encoder parameters; {flops:.3g} FLOPs to train"
    )
    rarity_from = experiment.sampling.rarity_from
    digests = {
        "data": dataset.digest,
        "weights": encoder and digest_of(encoder),
        "frozen": {role: digest_of(model.weights) for role, model in frozen.items()} or None,
        "rarity": rarity_from and rarity_digest(rarity_from),
    }
    return plan, digests


def _pace(experiment: Experiment) -> tuple[object, ...]:
    """Gives the settings that do not change results, but say when hosts wait for each other."""
    train, data = experiment.train, experiment.data
    sections = experiment.log, experiment.checkpoint, experiment.features
    return *sections, train.steps_per_dispatch, data.placement, len(experiment.tasks)
