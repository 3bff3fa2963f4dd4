"""The second stage: from a checkpoint to features."""

import re
from collections.abc import Mapping
from typing import Any

from etils import epath
from jax.sharding import Mesh

from jaxcl.config.loader import Overrides, load_config, only_sections, with_absolute_paths
from jaxcl.data import Dataset, DataSettings
from jaxcl.features import Embedder
from jaxcl.features.extract import write_features
from jaxcl.methods.model import initial_weights
from jaxcl.pipeline.models import (
    StoredModel,
    open_model,
)
from jaxcl.pipeline.resources import ANY_DEVICES, open_dataset, start_devices
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage.files import PathLike, as_path
from jaxcl.storage.run_folder import RunFolder


def extract(
    workdir: PathLike,
    *,
    step: int | None = None,
    data: PathLike | None = None,
    out: PathLike | None = None,
    overrides: Overrides | None = None,
) -> epath.Path:
    """Embeds a data set with a checkpoint. Returns the feature folder.

    Args:
      workdir: a run, of which only the checkpoint is needed; or pretrained weights.
      step: the checkpoint; the newest by default.
      data: a source other than the one pretrained on.
      out: the feature folder; by default one in the run, named for the source and step.
      overrides: settings under `data`, `features` or `devices`.
    """
    folder = RunFolder(workdir)
    model, experiment, record = open_model(workdir, step)
    if not folder.is_run() and None in (data, out):
        raise JaxclError(f"{workdir} is no run, so give both --data and --out")
    if data is not None:
        experiment = experiment.replace(data=experiment.data.for_source(str(data)))
    changes = only_sections(overrides, "data", "features", "devices")
    for key in changes.keys() & {
        "data.image_size",
        "data.channels",
        "data.tokenizer",
        "data.max_tokens",
    }:
        raise JaxclError(f"{key} is stored with the weights, and cannot be changed")
    experiment = load_config(experiment, ANY_DEVICES | changes)

    mesh = start_devices(experiment)
    dataset = open_dataset(experiment.data)
    if data is None and not changes and dataset.digest != record["data_digest"]:
        raise JaxclError(
            f"{experiment.data.source} has changed since pretraining: "
            "name it with --data to embed it as it is now"
        )
    source = None if dataset.digest == record["data_digest"] else source_name(experiment.data)
    target = features_folder(folder, record, source) if out is None else as_path(out)
    stored = StoredModel(model, with_absolute_paths(experiment), record)
    return embed_dataset(stored, dataset, mesh, target)


def embed_dataset(
    stored: StoredModel, dataset: Dataset, mesh: Mesh, target: epath.Path
) -> epath.Path:
    model, experiment, record = stored
    wanted, precision = experiment.features, experiment.precision_on(mesh)
    untrained = initial_weights(model.spec, experiment.seed) if wanted.baselines else None
    embedder = Embedder(model, mesh, precision, wanted.layers, untrained)
    settings = experiment.data, experiment.views, experiment.features
    write_features(
        embedder, dataset, target, record, *settings, experiment.checkpoint.lease_seconds
    )
    return target


def source_name(data: DataSettings) -> str:
    return re.sub(r"\W+", "_", data.source.rstrip("/").rpartition("/")[2])


def features_folder(
    folder: RunFolder, record: Mapping[str, Any], source: str | None = None
) -> epath.Path:
    is_last = record["step"] == record["total_steps"]
    return folder.features_for(None if is_last else record["step"], source)
