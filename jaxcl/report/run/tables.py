"""The results of a run as sentences and rows of text."""

from collections.abc import Mapping
from typing import Any

from jaxcl.report.tables import Table, as_text, estimate, percent

_MEANINGS = {
    "pre": "pre (before the head)",
    "post": "post (after the head)",
    "untrained": "untrained encoder",
    "pixels": "raw pixels",
}


def task_table(task: Mapping[str, Any]) -> Table:
    measures = list(dict.fromkeys(name for found in task["scores"].values() for name in found))

    def cell(score: Mapping[str, Any] | None) -> str:
        if score is None:
            return "–"
        return estimate(score["value"], score.get("interval", (None, None))[1], task["is_accuracy"])

    rows = [
        [layer, *map(cell, map(found.get, measures))] for layer, found in task["scores"].items()
    ]
    return [["layer", *measures], *rows]


def task_caption(task: Mapping[str, Any]) -> str:
    subject = f"column {task['label']!r}" + (f" of {task['source']}" if task["source"] else "")
    if not task["is_accuracy"]:
        return f"Measured on {task['split']}, with classes from {subject}."
    over_draws = ", as the mean over draws ± its 95% interval" if "drawn_from" in task else ""
    return f"Accuracy in % for {subject}{over_draws}."


def layer_table(results: Mapping[str, Any]) -> Table:
    labelled = results["label"] is not None
    scores = ["linear", "top-5", "balanced", "kNN", "validation"] if labelled else ["spread"]
    table = [["layer", "width", *scores, "effective rank"]]
    for name, layer in results["layers"].items():
        cells = [f"{layer['spread']:.3f}"]
        if labelled:
            linear = layer["linear"]
            shares = [linear[key] for key in ("top1", "top5", "balanced")]
            cells = list(map(percent, [*shares, layer["knn"]["top1"], linear["validation_top1"]]))
        rank = f"{layer['effective_rank']:.1f}"
        table.append([_MEANINGS.get(name, name), str(layer["width"]), *cells, rank])
    return table


def class_table(results: Mapping[str, Any]) -> Table:
    layers = results["layers"]
    columns = [map(percent, layer["linear"]["per_class"]) for layer in layers.values()]
    return [["class", *layers], *map(list, zip(results["class_names"], *columns, strict=True))]


def findings(results: Mapping[str, Any]) -> list[str]:
    """Says in sentences what the table shows."""
    is_labelled = results["label"] is not None
    lines = (
        _scoring(results) if is_labelled else ["There are no labels, so the probes were skipped."]
    )
    if collapsed := [name for name, layer in results["layers"].items() if layer["collapsed"]]:
        lines.append(
            f"Collapsed: {', '.join(collapsed)}. Its examples nearly all lie along one line."
        )
    elif not is_labelled:
        lines.append("Collapse check: no layer has collapsed.")
    if "cost" in results:
        lines.append(_cost(results["cost"]))
    return lines


def _scoring(results: Mapping[str, Any]) -> list[str]:
    evaluation, best = results["evaluation"], results["recommended"]
    queries = results["layers"][best]["knn"]["examples"]
    sampled = f" kNN is scored on {queries:,} of them." if queries < evaluation["examples"] else ""
    return [
        f"Accuracy in % on {evaluation['examples']:,} examples of {evaluation['note']}, "
        f"for the column {results['label']!r}.{sampled}",
        f"Recommended layer: {best}, by linear accuracy on "
        f"{results['validation']['examples']:,} validation examples.",
    ]


def _cost(cost: Mapping[str, float]) -> str:
    return (
        f"The encoder has {cost['encoder_parameters']:,} parameters. Training took "
        f"{cost['training_flops']:.3g} FLOPs and {cost['training_seconds']:,.0f} s."
    )


def summary(results: Mapping[str, Any]) -> str:
    parts = [
        results.get("description"),
        as_text(layer_table(results)),
        "\n".join(findings(results)),
    ]
    for title, task in results["tasks"].items():
        parts.append(f"{title}: {task_caption(task)}\n{as_text(task_table(task))}")
    return "\n\n".join(part for part in parts if part)
