"""A sweep's results, as means and intervals over seeds."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxcl.config.sweep import Published
from jaxcl.probes.evaluate import headline_scores
from jaxcl.probes.scores import mean_and_interval
from jaxcl.studies.grid import Run, setting

_COLUMNS = ("task", "layer", "measure", "mean", "low", "high", "seeds", "published", "published_in")
_COSTS = {
    "million parameters": ("encoder_parameters", 1e6),
    "training TFLOP": ("training_flops", 1e12),
    "training minutes": ("training_seconds", 60),
}


def tabulate(
    finished: Sequence[tuple[Run, Mapping[str, Any]]], published: Sequence[Published]
) -> list[dict[str, Any]]:
    """Gives a row for each variant, task, layer and measure. The run's own probes are task ""."""
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for run, results in finished:
        for about, value in _measures(results):
            key = (str(run.variant), about["task"], about["layer"], about["measure"])
            if key not in rows:
                rows[key] = {"variant": run.variant, **about, **_published(run, about, published)}
            rows[key].setdefault("by_seed", {})[str(run.experiment.seed)] = value
    for row in rows.values():
        found = mean_and_interval(np.array(list(row["by_seed"].values())))
        low, high = found.get("interval", (None, None))
        row |= {"mean": found["value"], "low": low, "high": high, "seeds": len(row["by_seed"])}
    return list(rows.values())


def _measures(results: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], float]]:
    own = {"scores": headline_scores(results), "is_accuracy": True}
    costs = {name: {"value": results["cost"][key] / unit} for name, (key, unit) in _COSTS.items()}
    cost = {"scores": {"encoder": costs}, "is_accuracy": False}
    for title, task in ({"": own} | results["tasks"] | {"(cost)": cost}).items():
        for layer, scores in task["scores"].items():
            for measure, score in scores.items():
                about = {"task": title, "layer": layer, "measure": measure}
                yield about | {"is_accuracy": task["is_accuracy"]}, score["value"]


def _published(
    run: Run, about: Mapping[str, Any], published: Sequence[Published]
) -> dict[str, Any]:
    for figure in published:
        same_measure = all(
            getattr(figure, key) == about[key] for key in ("task", "layer", "measure")
        )
        if same_measure and all(setting(run.experiment, k) == v for k, v in figure.where.items()):
            return {"published": figure.value, "published_in": figure.source}
    return {"published": None, "published_in": None}


def as_csv(summary: Mapping[str, Any]) -> str:
    lines = [
        [*row["variant"].values(), *(row[name] for name in _COLUMNS)] for row in summary["table"]
    ]
    text = io.StringIO()
    csv.writer(text).writerows(
        map(_inert, line) for line in [[*summary["axes"], *_COLUMNS], *lines]
    )
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
