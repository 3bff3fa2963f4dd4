"""The runs that a config's `sweep` section stands for."""

import dataclasses
import itertools
import re
from collections.abc import Mapping
from typing import Any

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import load_config
from jaxcl.config.sweep import SweepSettings
from jaxcl.runtime.dotted import flatten
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage.digests import digest

_LONGEST_NAME = 120


@dataclasses.dataclass(frozen=True)
class Run:
    variant: Mapping[str, Any]  # The value of each swept setting.
    experiment: Experiment

    @property
    def name(self) -> str:
        """The run's folder, under the sweep's."""
        text = ",".join(f"{key}={value}" for key, value in self.variant.items()) or "base"
        safe = re.sub(r"[^\w.,=-]+", "_", text)[-_LONGEST_NAME:]
        variant = safe if safe == text else f"{safe}-{digest(text)[:6]}"
        return f"runs/{variant}/seed{self.experiment.seed}"


def list_runs(base: Experiment) -> list[Run]:
    """Checks every variant's config. One seed of each comes first, so early results are broad."""
    grid = base.sweep.grid
    if "seed" in grid:
        raise JaxclError("seeds are not part of sweep.grid: set sweep.seeds")
    single = base.replace(sweep=SweepSettings())
    choices = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    variants = [load_config(single, choice) for choice in choices]
    runs = [
        Run({key: setting(variant, key) for key in grid}, variant.replace(seed=seed))
        for seed in base.sweep.seeds or (base.seed,)
        for variant in variants
    ]
    return list({run.name: run for run in runs}.values())


def setting(experiment: Experiment, key: str) -> Any:
    """Gives a setting in its own type, whatever text named it."""
    settings = flatten(experiment.as_json())
    return settings.get(key, settings.get(key.replace("views.", "views.a.", 1)))
