"""Opens the devices and the data for any stage, and says what they are."""

import functools
from collections.abc import Callable

from jax.sharding import Mesh

from jaxcl.config.experiment import Experiment
from jaxcl.data import Dataset, DataSettings, load_dataset
from jaxcl.runtime import devices
from jaxcl.runtime.errors import listing
from jaxcl.runtime.hosts import connect_hosts
from jaxcl.runtime.logs import logger
from jaxcl.storage.compilation import cache_compilations

_DATASETS_KEPT = 8
# What pretraining asked of the devices does not bind the machine that runs a later stage.
ANY_DEVICES = {"devices.require": "any", "devices.count": None}

type Loader = Callable[[DataSettings], Dataset]


def dataset_loader() -> Loader:
    """Gives a function that remembers the data sets that it has just opened."""
    return functools.lru_cache(_DATASETS_KEPT)(open_dataset)


def start_devices(experiment: Experiment) -> Mesh:
    connect_hosts()
    cache_compilations()
    mesh = devices.make_mesh(experiment.devices)
    logger.info(f"Devices: {devices.describe(mesh)}")
    return mesh


def open_dataset(settings: DataSettings) -> Dataset:
    dataset = load_dataset(settings)
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
    if dataset.evaluation is None:
        logger.info(f"Data: {sizes}; no labels")
    else:
        logger.info(
            f"Data: {sizes}; {dataset.num_classes} classes; scored on {dataset.evaluation_note}"
        )
    unlabelled = sum(int((s.columns[dataset.label] < 0).sum()) for s in dataset.splits.values())
    if unlabelled and dataset.evaluation is not None:
        logger.info(f"{unlabelled:,} examples have no {dataset.label!r}; probes leave them out")
    if unseen := dataset.unseen_classes():
        logger.info(f"These classes are scored but have no training example: {listing(unseen)}")
    return dataset
