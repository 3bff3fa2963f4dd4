"""The figures of a run's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from jaxcl.data.subsets import spread_rows
from jaxcl.features import Features
from jaxcl.probes.diagnostics import flat_map
from jaxcl.report.drawing import panels, short

_CURVES = {
    "loss": "Loss",
    "learning_rate": "Learning rate",
    "images_per_second": "Images per second",
    "knn_top1": "kNN accuracy on validation data",
}
_NAMED_CLASSES = 20
_CONFUSION_PIXELS = 250
MAP_POINTS = 800


def curves(metrics: Sequence[Mapping[str, float]]) -> Figure:
    names = [name for name in _CURVES if any(name in row for row in metrics)]
    figure, axes = panels(len(names), 10.5 / max(3, len(names)), 2.6, across=4)
    for name, ax in zip(names, axes, strict=True):
        steps, values = zip(*[(r["step"], r[name]) for r in metrics if name in r], strict=True)
        ax.plot(steps, values, marker="." if len(steps) < 30 else None)
        ax.set(title=_CURVES[name], xlabel="step")
        if name != "loss":
            ax.set_ylim(0, 1.05 * max(values))
    return figure


def layer_bars(results: Mapping[str, Any]) -> Figure:
    layers = results["layers"]
    figure, (ax,) = panels(1, 3 + 1.1 * len(layers), 2.8)
    for offset, probe, label in ((-0.2, "linear", "linear"), (0.2, "knn", "kNN")):
        heights = [100 * layer[probe]["top1"] for layer in layers.values()]
        ax.bar_label(
            ax.bar(np.arange(len(layers)) + offset, heights, 0.38, label=label), fmt="%.1f"
        )
    ax.set_xticks(range(len(layers)), list(layers))
    ax.set_ylabel("top-1 accuracy, %")
    figure.legend(loc="outside right upper")
    return figure


def spectra(by_layer: Mapping[str, Sequence[float]]) -> Figure:
    figure, (ax,) = panels(1, 5.5, 2.8)
    for layer, values in by_layer.items():
        ax.loglog(np.arange(1, len(values) + 1), np.maximum(values, 1e-6), label=layer)
    ax.set(xlabel="rank", ylabel="singular value / largest")
    ax.legend()
    return figure


def confusions(results: Mapping[str, Any], layers: Sequence[str]) -> Figure:
    names = results["class_names"]
    figure, axes = panels(len(layers), 5, 4.3, across=2)
    for layer, ax in zip(layers, axes, strict=True):
        cells = results["layers"][layer]["linear"]["confusion"]
        side = min(len(names), _CONFUSION_PIXELS)  # With more classes, neighbours share a pixel.
        counts, places = np.zeros((side, side)), np.array([cells["true"], cells["predicted"]])
        np.add.at(counts, tuple(places * side // len(names)), cells["count"])
        shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        edges = (-0.5, len(names) - 0.5, len(names) - 0.5, -0.5)
        image = ax.imshow(shares, extent=edges, cmap="Blues", vmin=0, vmax=100)
        ax.set(title=layer, xlabel="predicted", ylabel="true")
        if len(names) <= _NAMED_CLASSES:
            labels = list(map(short, names))
            ax.set_xticks(range(len(names)), labels, rotation=45, ha="right")
            ax.set_yticks(range(len(names)), labels)
    figure.colorbar(image, ax=axes, label="% of the true class", shrink=0.7)
    return figure


def maps(features: Features, results: Mapping[str, Any], layers: Sequence[str]) -> Figure:
    label = results["label"]
    split = features.splits[results["evaluation"]["split"] if label else "train"]
    rows = spread_rows(len(split), MAP_POINTS)
    classes = split.columns[label][rows] if label else np.full(len(rows), -1)
    names = features.class_names[label] if label else []
    palette = matplotlib.colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = np.where(classes[:, None] < 0, (0.4, 0.4, 0.4, 1), palette(classes % palette.N))
    figure, axes = panels(len(layers), 5, 4.2, across=2)
    for layer, ax in zip(layers, axes, strict=True):
        across, up = flat_map(split.layers[layer][rows]).T
        ax.scatter(across, up, c=colours, s=12, linewidths=0)
        ax.set_title(layer)
        ax.set_axis_off()
    if 0 < len(names) <= _NAMED_CLASSES:
        dots = [axes[0].scatter([], [], color=palette(code), s=20) for code in range(len(names))]
        figure.legend(dots, list(map(short, names)), loc="outside right center")
    return figure
