"""The figures of a sweep's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcl.report.drawing import panels
from jaxcl.report.sweep.tables import Row, variant_name
from jaxcl.storage.run_folder import RunFolder


def comparison(rows: Sequence[Row]) -> Figure:
    """Draws a panel a measure: curves along a swept number, or else variants side by side."""
    measures = list(dict.fromkeys(row["measure"] for row in rows if row["measure"] != "validation"))
    values = {key: [row["variant"][key] for row in rows] for key in rows[0]["variant"]}
    numeric = [key for key, found in values.items() if all(type(v) in (int, float) for v in found)]
    across = 2 if len(measures) in (1, 2, 4) else 3
    figure, axes = panels(len(measures), 10 / across, 3.2, across)
    for measure, ax in zip(measures, axes, strict=True):
        chosen = [row for row in rows if row["measure"] == measure]
        if numeric:
            _curves(ax, chosen, numeric[0])
        else:
            _side_by_side(ax, chosen)
        ax.set(title=measure, ylabel="accuracy, %" if chosen[0]["is_accuracy"] else None)
    entries = {
        name: mark
        for ax in axes
        for mark, name in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries.keys(), loc="outside lower center", ncols=3, handlelength=4
    )
    return figure


def _curves(ax: Axes, rows: Sequence[Row], axis: str) -> None:
    lines: dict[str, dict[str, list[Row]]] = {}
    for row in sorted(rows, key=lambda row: row["variant"][axis]):
        others = {key: value for key, value in row["variant"].items() if key != axis}
        line = lines.setdefault(f"{variant_name(others)}, " if others else "", {})
        line.setdefault(row["layer"], []).append(row)
    for colour, (name, layers) in enumerate(lines.items()):
        for place, (layer, points) in enumerate(layers.items()):
            style = {"color": f"C{colour}", "linestyle": ("-", "--", ":", "-.")[place % 4]}
            _draw(ax, [point["variant"][axis] for point in points], points, name + layer, style)
    spots = [row["variant"][axis] for row in rows]
    ax.set(xlabel=axis, xscale="log" if max(spots) >= 30 * min(spots) > 0 else "linear")


def _side_by_side(ax: Axes, rows: Sequence[Row]) -> None:
    variants = list(dict.fromkeys(variant_name(row["variant"]) for row in rows))
    layers = list(dict.fromkeys(row["layer"] for row in rows))
    for place, layer in enumerate(layers):
        points = [row for row in rows if row["layer"] == layer]
        offset = 0.5 * ((place + 0.5) / len(layers) - 0.5)
        spots = [variants.index(variant_name(point["variant"])) + offset for point in points]
        _draw(ax, spots, points, layer, {"color": f"C{place}", "linestyle": "none"})
    ax.set_xticks(range(len(variants)), variants, rotation=20, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.5, len(variants) - 0.5)


def _draw(
    ax: Axes, spots: list[float], points: Sequence[Row], label: str, style: dict[str, Any]
) -> None:
    found = np.array(
        [[point[key] for point in points] for key in ("mean", "high", "published")], float
    )
    means, highs, published = found * (100 if points[0]["is_accuracy"] else 1)
    ax.errorbar(
        spots, means, highs - means, marker="o", markersize=4, capsize=3, label=label, **style
    )
    if np.isfinite(published).any():
        ax.plot(
            spots, published, "*", color=style["color"], markersize=10, label=f"{label}, published"
        )


def loss_curves(root: epath.Path, summary: Mapping[str, Any]) -> Figure:
    figure, (ax,) = panels(1, 9, 3.4)
    names = list(dict.fromkeys(variant_name(run["variant"]) for run in summary["runs"]))
    lines = {}
    for run in summary["runs"]:
        name, metrics = variant_name(run["variant"]), RunFolder(root / run["name"]).read_metrics()
        place, steps = names.index(name), [row["step"] for row in metrics]
        colour, dashes = f"C{place}", ("-", "--", ":")[place // 10 % 3]
        (lines[name],) = ax.plot(
            steps, [row["loss"] for row in metrics], dashes, color=colour, lw=1
        )
    ax.set(xlabel="step", ylabel="loss")
    figure.legend(lines.values(), lines.keys(), loc="outside right upper")
    return figure
