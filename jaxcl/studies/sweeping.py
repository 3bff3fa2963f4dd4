"""Runs a grid of settings × seeds."""

import functools
import traceback
from typing import Any

from etils import epath

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import ConfigLike, Overrides, load_config, with_absolute_paths
from jaxcl.pipeline.claims import resumed
from jaxcl.pipeline.probe import probing_settings, read_results
from jaxcl.pipeline.resources import Loader, dataset_loader
from jaxcl.pipeline.run import complete
from jaxcl.pipeline.text_models import with_text_model
from jaxcl.runtime import hosts
from jaxcl.runtime.errors import BusyError, EveryHostError, JaxclError, first_line
from jaxcl.runtime.logs import logger
from jaxcl.storage import formats
from jaxcl.storage.files import PathLike, as_path, write_bytes, write_json
from jaxcl.storage.run_folder import RunFolder
from jaxcl.storage.workdirs import check_free_for, record_of
from jaxcl.studies.controlled import audit_study, check_study, list_study
from jaxcl.studies.grid import Run, list_runs
from jaxcl.studies.table import as_csv, tabulate

_ERROR = "error.txt"


def sweep(
    config: ConfigLike,
    workdir: PathLike,
    overrides: Overrides | None = None,
    *,
    part: tuple[int, int] = (0, 1),
) -> dict[str, Any]:
    """Completes every run, then writes sweep.json, sweep.csv and report.html. Returns the first.

    A failed run does not stop the others; its `status` and `error` are among the `runs`.
    A controlled study also writes audit.json, which is returned under `audit`.

    Args:
      config: a config with a `sweep` section.
      workdir: holds all the runs.
      overrides: new values by dotted key.
      part: (i, n) takes every nth run from the ith on, so that n machines can share a workdir.
    """
    base, root, (index, parts) = load_config(config, overrides), as_path(workdir), part
    if not 0 <= index < parts:
        raise JaxclError(f"there is no part {index} of {parts}: they count from 0 to {parts - 1}")
    families = list_study(base, root) if base.harms.study else [[run] for run in list_runs(base)]
    runs = [run for family in families for run in family]
    hosts.connect_hosts()
    hosts.on_leader(lambda: _check_workdir(root, runs))

    load, mine = dataset_loader(), [run for family in families[index::parts] for run in family]
    if base.harms.study:
        check_study(base, runs, load(with_text_model(base).data))
    for number, run in enumerate(mine, 1):
        logger.info(f"\nRun {number} of {len(mine)}: {run.name}")
        folder = RunFolder(root / run.name)
        hosts.on_leader(functools.partial(_note_failure, folder, _attempt(run, folder, load)))
    return hosts.on_leader(lambda: _conclude(base, root, runs))


def _attempt(run: Run, folder: RunFolder, load: Loader) -> str | None:
    """Gives the cause of a failure. Whatever one run's fault, the others are worth having."""
    try:
        complete(run.experiment, folder, load)
    except Exception as error:
        out_of_step = hosts.are_several() and not isinstance(error, EveryHostError)
        if out_of_step or isinstance(error, BusyError):
            raise
        cause = str(error) if isinstance(error, JaxclError) else repr(error)
        logger.info(f"Failed: {cause}")
        return f"{cause}\n\n{traceback.format_exc()}"
    return None


def _note_failure(folder: RunFolder, cause: str | None) -> None:
    if cause:
        write_bytes(folder.path / _ERROR, cause.encode())
    elif (folder.path / _ERROR).exists():
        (folder.path / _ERROR).unlink()


def _conclude(base: Experiment, root: epath.Path, runs: list[Run]) -> dict[str, Any]:
    from jaxcl.report.sweep import page as sweep_page  # Matplotlib is slow to load.

    summary = _summarise(base, root, runs)
    write_json(record_of("sweep", root), summary)
    write_bytes(root / "sweep.csv", as_csv(summary).encode("utf-8-sig"))
    finished = [r for r, s in zip(runs, summary["runs"], strict=True) if s["status"] == "finished"]
    if base.harms.study and (found := audit_study(base, root, finished, len(runs))):
        return summary | {"audit": found}
    logger.info(f"\nReport: {sweep_page.write(root, summary)}")
    return summary


def _check_workdir(root: epath.Path, runs: list[Run]) -> None:
    check_free_for("sweep", root)
    for run in runs:
        resumed(run.experiment, RunFolder(root / run.name))


def _summarise(base: Experiment, root: epath.Path, runs: list[Run]) -> dict[str, Any]:
    """Reads every run, other parts' too."""
    states, finished = [], []
    for run in runs:
        folder = RunFolder(root / run.name)
        state = {"name": run.name, "variant": run.variant, "seed": run.experiment.seed}
        wanted = probing_settings(with_absolute_paths(run.experiment))
        if (folder.path / _ERROR).exists():
            cause = first_line((folder.path / _ERROR).read_text())
            states.append(state | {"status": "failed", "error": cause})
        elif (found := read_results(folder)) and found["settings"] == wanted:
            states.append(state | {"status": "finished"})
            finished.append((run, found))
        else:
            states.append(state | {"status": "waiting"})
    table = tabulate(finished, base.sweep.published)
    summary = {"description": base.description, "axes": list(runs[0].variant)}
    return formats.stamp("sweep", summary | {"runs": states, "table": table})
