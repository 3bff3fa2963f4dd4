"""What a run folder says about its experiment."""

from collections.abc import Mapping
from typing import Any

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import load_config
from jaxcl.storage import checkpoints
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train import input_spec


def read_checkpoint_record(folder: RunFolder, step: int | None = None) -> dict[str, Any]:
    step = checkpoints.find_step(folder.checkpoints, step)
    return checkpoints.read_record(folder.checkpoints, step)


def stored_experiment(folder: RunFolder, record: Mapping[str, Any]) -> Experiment:
    """Prefers the run's own config to the checkpoint's copy, whose paths may be older."""
    claim = folder.stored() if folder.record.exists() else None
    own_copy = {"data.tokenizer": str(folder.path)} if folder.tokenizer.exists() else {}
    return input_spec.with_defaults(load_config((claim or record)["config"], own_copy))
