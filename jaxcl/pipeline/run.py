"""All stages, end to end."""

from typing import Any

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import ConfigLike, Overrides, load_config
from jaxcl.features import read_features
from jaxcl.pipeline.extract import embed_dataset, features_folder
from jaxcl.pipeline.models import (
    StoredModel,
    read_model,
)
from jaxcl.pipeline.pretrain import trained
from jaxcl.pipeline.probe import describe_probing, read_results, write_results
from jaxcl.pipeline.report import write_report
from jaxcl.pipeline.resources import Loader, dataset_loader
from jaxcl.pipeline.runs import read_checkpoint_record
from jaxcl.pipeline.tasks import Transfer
from jaxcl.runtime import hosts
from jaxcl.runtime.logs import logger
from jaxcl.storage.files import PathLike
from jaxcl.storage.run_folder import RunFolder


def run(
    config: ConfigLike, workdir: PathLike, overrides: Overrides | None = None
) -> dict[str, Any]:
    """Pretrains, extracts, probes and reports, skipping what is done. Returns the results.

    Args:
      config: a shipped name, the path of a file with `get_config()`, or a config.
      workdir: the run folder.
      overrides: new values by dotted key, such as `{"train.epochs": 5}`.
    """
    folder = RunFolder(workdir)
    results = complete(load_config(config, overrides), folder, dataset_loader())
    hosts.on_leader(lambda: _report(folder))
    return results


def _report(folder: RunFolder) -> None:
    if not (folder.report.exists() and folder.report.stat().mtime > folder.results.stat().mtime):
        write_report(folder.path)
    logger.info(f"Report: {folder.report}")


def complete(experiment: Experiment, folder: RunFolder, load: Loader) -> dict[str, Any]:
    """Takes a run as far as results.json."""
    with trained(experiment, folder, load) as plan:
        record = read_checkpoint_record(folder)
        stored = StoredModel(read_model(folder, record, plan.experiment), plan.experiment, record)
        path = embed_dataset(stored, plan.dataset, plan.mesh, features_folder(folder, record))
        transfer = Transfer(folder, plan.experiment, read_features(path), load)
        wanted = describe_probing(transfer)
        results = hosts.on_leader(lambda: read_results(folder))
        if results and all(results.get(key) == value for key, value in wanted.items()):
            return results
        return write_results(transfer)
