"""The third stage: from features to results.json."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import Overrides, load_config, only_sections
from jaxcl.features import Features, read_features
from jaxcl.features.store import META
from jaxcl.pipeline.extract import features_folder
from jaxcl.pipeline.resources import ANY_DEVICES, dataset_loader
from jaxcl.pipeline.runs import read_checkpoint_record, stored_experiment
from jaxcl.pipeline.tasks import Transfer
from jaxcl.probes import probe_features
from jaxcl.runtime import hosts
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage import checkpoints, formats
from jaxcl.storage.compilation import cache_compilations
from jaxcl.storage.files import PathLike, write_json
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train.cost import count_cost

_ORIGIN = ("step", "weights_digest", "source", "data_digest", "layers")


def probe(path: PathLike, overrides: Overrides | None = None) -> dict[str, Any]:
    """Probes a run's features, or any feature folder, and writes results.json there.

    Args:
      path: a run or a feature folder.
      overrides: `tasks`, or settings under `probe`.
    """
    folder = RunFolder(path)
    features, stored = open_features(folder), {}
    if folder.is_run():
        stored = stored_experiment(folder, read_checkpoint_record(folder)).as_json()
    experiment = load_config(stored, ANY_DEVICES | only_sections(overrides, "probe", "tasks"))
    hosts.connect_hosts()
    cache_compilations()
    return write_results(Transfer(folder, experiment, features, dataset_loader()))


def write_results(transfer: Transfer) -> dict[str, Any]:
    results = describe_probing(transfer)
    results |= hosts.on_leader(lambda: probe_features(transfer.features, transfer.experiment.probe))
    results["tasks"] = transfer.run_tasks()
    if transfer.folder.is_run():
        results["cost"] = _cost(transfer.folder, transfer.experiment)
    hosts.on_leader(lambda: write_json(transfer.folder.results, results))
    return results


def _cost(folder: RunFolder, experiment: Experiment) -> dict[str, float]:
    record, batch_size = read_checkpoint_record(folder), experiment.train.batch_size
    cost = record.get("cost")
    if cost is None:  # Version 1 stored none.
        spec = experiment.model_spec(record["num_classes"], record["num_examples"])
        cost = count_cost(experiment.step_config(spec, record["total_steps"], 1), batch_size)
    rows = [row for row in folder.read_metrics() if row["step"] <= record["step"]]
    steps = np.diff([0, *(row["step"] for row in rows)])
    seconds = float(np.sum(steps * batch_size / [row["images_per_second"] for row in rows]))
    return cost | {
        "training_flops": cost["flops_per_step"] * record["step"],
        "training_seconds": seconds,
    }


def describe_probing(transfer: Transfer) -> dict[str, Any]:
    """Gives the part of the results that says what they were computed from."""
    origin = {
        "description": transfer.experiment.description,
        "features": origin_of(transfer.features),
        "settings": probing_settings(transfer.experiment),
        "task_data": transfer.data_digests(),
    }
    return formats.stamp("results", origin)


def probing_settings(experiment: Experiment) -> dict[str, Any]:
    return experiment.model_dump(mode="json", include={"probe", "tasks"})


def read_results(folder: RunFolder) -> dict[str, Any] | None:
    return formats.read("results", folder.results) if folder.results.exists() else None


def open_features(folder: RunFolder) -> Features:
    """Opens a feature folder, or the features of a run's newest checkpoint."""
    if not folder.is_run():
        return read_features(folder.features if folder.features.is_dir() else folder.path)
    if not checkpoints.saved_steps(folder.checkpoints) and (folder.features / META).exists():
        raise JaxclError(
            f"the checkpoint behind {folder.features} is gone: name that folder to use it anyway"
        )
    record = read_checkpoint_record(folder)
    path = features_folder(folder, record)
    if not path.exists():
        raise JaxclError(
            f"step {record['step']} has no features: run `jaxcl extract {folder.path}`"
        )
    features = read_features(path)
    if features.meta.get("weights_digest") != record["weights_digest"]:
        raise JaxclError(
            f"{path} does not come from checkpoint {record['step']}: "
            "delete it and run `jaxcl extract` again"
        )
    return features


def origin_of(features: Features) -> Mapping[str, Any]:
    return {key: features.meta.get(key) for key in _ORIGIN}
