"""All stages, end to end."""

from typing import Any

from jaxcl.config import ConfigLike, Overrides, load_config
from jaxcl.features import read_features
from jaxcl.pipeline import extraction, pretraining, probing
from jaxcl.runtime.files import PathLike
from jaxcl.runtime.messages import say
from jaxcl.runtime.run_folder import RunFolder
from jaxcl.train.loop import train
from jaxcl.train.plan import Plan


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
    results = complete(pretraining.prepare(load_config(config, overrides), folder), folder)
    say(f"Report: {probing.write_report(folder.path)}")
    return results


def complete(plan: Plan, folder: RunFolder) -> dict[str, Any]:
    """Takes a prepared run as far as results.json."""
    experiment = plan.experiment
    train(plan, folder)
    record = extraction.read_checkpoint_record(folder)
    features = read_features(
        extraction.embed_dataset(folder, record, experiment, plan.dataset, plan.mesh)
    )
    wanted = probing.describe_probing(features, experiment.probe, experiment.description)
    results = probing.read_results(folder)
    if results and all(results.get(key) == value for key, value in wanted.items()):
        return results
    return probing.write_results(folder, features, experiment.probe, experiment.description)
