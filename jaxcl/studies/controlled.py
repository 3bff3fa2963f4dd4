"""A controlled study: balanced runs, each group rare in turn, and each remedy; then the audit."""

from collections.abc import Sequence
from typing import Any

from etils import epath

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import load_config
from jaxcl.config.sweep import SweepSettings
from jaxcl.data import Dataset
from jaxcl.data.labels import find_column
from jaxcl.harms.comparison import Comparison
from jaxcl.harms.joining import join
from jaxcl.harms.settings import HarmsSettings
from jaxcl.harms.sides import Encoder, Skew
from jaxcl.harms.stored import read_embeddings
from jaxcl.pipeline.audit import cell_shares, conclude
from jaxcl.runtime.errors import JaxclError, unknown
from jaxcl.studies.grid import Run

BALANCED = "nothing"
NO_REMEDY = "none"
_AS_CONFIGURED = "as in sampling"
_BASELINE = "baseline"  # As `sampling.rarity_from`: the same run without the remedy.


def list_study(base: Experiment, root: epath.Path) -> list[list[Run]]:
    """Gives families of runs. A remedy may read the first of its family, so they stay together."""
    if base.sweep.grid:
        raise JaxclError("a study varies only what is rare: remove sweep.grid, or harms.study")
    harms, sampling = base.harms, base.sampling
    skews = {group: {"keep": ((group, harms.rare_share),), "long_tail": 1} for group in harms.rare}
    skews |= {_AS_CONFIGURED: {}} if sampling.skews else {}
    if not skews:
        raise JaxclError("a study needs harms.rare, sampling.keep or sampling.long_tail")
    if len({NO_REMEDY, *(remedy.name for remedy in harms.remedies)}) <= len(harms.remedies):
        raise JaxclError("give harms.remedies different names")
    for group in (group for remedy in harms.remedies for group in remedy.rare):
        if group not in skews:
            raise unknown("group in a remedy's `rare`", group, skews)

    single = base.replace(sweep=SweepSettings(), harms=HarmsSettings())
    sides = {BALANCED: {"keep": (), "long_tail": 1}} | skews
    return [
        _family(single.replace(seed=seed, sampling=sampling.replace(**skew)), rare, harms, root)
        for seed in dict.fromkeys(base.sweep.seeds or (base.seed,))
        for rare, skew in sides.items()
    ]


def _family(experiment: Experiment, rare: str, harms: HarmsSettings, root: epath.Path) -> list[Run]:
    baseline = Run({"rare": rare, "remedy": NO_REMEDY}, experiment)
    runs = [baseline]
    for remedy in harms.remedies:
        if rare != BALANCED and rare in (remedy.rare or [rare]):
            changes = dict(remedy.overrides)
            if changes.get("sampling.rarity_from") == _BASELINE:
                changes["sampling.rarity_from"] = str(root / baseline.name)
            runs.append(
                Run({"rare": rare, "remedy": remedy.name}, load_config(experiment, changes))
            )
    return runs


def audit_study(
    base: Experiment, root: epath.Path, runs: Sequence[Run], planned: int
) -> dict[str, Any] | None:
    """Audits the finished `runs`. Gives None until both sides have one."""
    plain = {run.variant["rare"]: run for run in runs if run.variant["remedy"] == NO_REMEDY}
    if plain.pop(BALANCED, None) is None or not plain:
        return None
    sheets = [read_embeddings(root / run.name, run.name, None) for run in runs]
    rare = [group for run in plain.values() for group, _ in run.experiment.sampling.keep]
    joined = join(sheets, [], None, base.harms, rare, trusted=True)
    sides: dict[str, dict[str, list[Encoder]]] = {}
    for run, encoder in zip(runs, joined.encoders, strict=True):
        by_remedy = sides.setdefault(run.variant["rare"], {})
        by_remedy.setdefault(run.variant["remedy"], []).append(encoder)
    skews = []
    for name, run in plain.items():
        shares = cell_shares(run.experiment.sampling, joined)
        skews.append(Skew(name, sides[name].pop(NO_REMEDY), shares, remedies=sides[name]))
    found = Comparison(sides[BALANCED][NO_REMEDY], skews, joined.cells, base.harms).audit()
    if len(runs) < planned:
        joined.notes.append(f"Only {len(runs)} of {planned} runs have finished: see sweep.json.")
    return conclude(found, joined, base.harms, {"description": base.description}, root)


def check_study(base: Experiment, runs: Sequence[Run], dataset: Dataset) -> None:
    """Refuses a misspelt group before the first run, and not when its turn comes."""
    for name in base.harms.groups:
        find_column("column in harms.groups", name, dataset.class_names)
    if dataset.evaluation is None:
        raise JaxclError(f"a study needs labels, and {base.data.source} has fewer than two classes")
    for sampling in {run.experiment.sampling for run in runs}:
        sampling.shares(dataset.train.columns, dataset.class_names, dataset.label)
