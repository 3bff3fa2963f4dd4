"""The figures of `jaxcl theory`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxcl.report.drawing import panels

_COLOURS = {"pre": "C0", "post": "C1"}


def linear_weights(cases: Mapping[str, Any]) -> Figure:
    figure, axes = panels(len(cases), 3.4, 2.9)
    for (name, case), ax in zip(cases.items(), axes, strict=True):
        key = "alpha" if len(set(case["alpha"])) > 1 else "phi"
        for layer, colour in _COLOURS.items():
            ax.plot(case["predicted"][layer], color=colour, label=f"{layer}, predicted")
            ax.plot(case["trained"][layer], "o", color=colour, label=f"{layer}, trained")
        ax.set_xticks(range(len(case[key])), [f"{value:g}" for value in case[key]])
        ax.set(title=name, xlabel=f"each feature's {key}", ylabel="weight")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def probe_gaps(cases: Mapping[str, Any]) -> Figure:
    figure, axes = panels(len(cases), 3.4, 2.7)
    for (name, case), ax in zip(cases.items(), axes, strict=True):
        gaps = [probe["pre_less_post"] for probe in case["probes"]]
        values, highs = 100 * np.array([(gap["value"], gap["interval"][1]) for gap in gaps]).T
        ax.errorbar([p["indicator"] for p in case["probes"]], values, highs - values, fmt="o")
        ax.locator_params(nbins=5)
        ax.axhline(0, color="grey", linewidth=0.6)
        ax.axvline(0, color="grey", linewidth=0.6)
        ax.set(title=name, xlabel="indicator", ylabel="pre less post, points")
    return figure


def ignored_feature(runs: Mapping[str, Any]) -> Figure:
    figure, axes = panels(len(runs), 3.4, 2.6)
    for (loss, run), ax in zip(runs.items(), axes, strict=True):
        for layer, colour in _COLOURS.items():
            ax.semilogx(run["steps"], np.array(run[layer])[:, 1], color=colour, label=layer)
        ax.set(title=loss, xlabel="step", ylabel="weight")
    axes[0].legend()
    return figure


def block_cosines(rows: Sequence[Mapping[str, Any]]) -> Figure:
    figure, (ax,) = panels(1, 6.5, 3)
    sizes = [row["sizes"][0] for row in rows]
    for place, pair in enumerate(("1 and 2", "1 and 3", "2 and 3")):
        for kind, mark in (("limit", "-"), ("simulated", "o")):
            values = [row[kind][place] for row in rows]
            ax.semilogx(sizes, values, mark, color=f"C{place}", label=f"blocks {pair}, {kind}")
    ax.set(xlabel="nodes in block 1", ylabel="cosine", xticks=sizes)
    figure.legend(loc="outside right upper")
    return figure
