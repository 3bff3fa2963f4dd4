"""The figures of an audit's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcl.report.audit.tables import RATIOS
from jaxcl.report.drawing import panels, short

type Shown = Mapping[str, Any]
_NEUTRAL = {"rh": 1, "relative_rh": 1, "attribute_pull": 1, "allocation": 0, "recall_gap": 0}
_NARROW, _WITH_INTERVALS = 5, 16  # Columns.
_MEDIATION_ROWS = 12


def heat_maps(measure: str, by_layer: Mapping[str, Shown]) -> Figure:
    rows, columns = np.shape(next(iter(by_layer.values()))["value"])
    across = 2 if columns <= _NARROW and len(by_layer) > 1 else 1
    width = min(10 / across, 3 + 0.85 * columns)
    height = 1.5 + rows * (0.42 if columns <= _WITH_INTERVALS else 0.26)
    figure, axes = panels(len(by_layer), width, height, across)
    unit = 1 if measure in RATIOS else 100
    values = unit * np.concatenate([np.array(m["value"], float).ravel() for m in by_layer.values()])
    colours: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "vmax": np.nanmax(values)}
    if measure == "distance":
        colours |= {"cmap": "Blues_r", "vmin": np.nanmin(values)}
    elif measure in _NEUTRAL:  # Red is closer, or taken for more often. Tiny effects stay pale.
        centre = _NEUTRAL[measure]
        reach = max(np.nanmax(np.abs(values - centre)), 0.1 * unit)
        palette = "RdBu_r" if measure == "allocation" else "RdBu"
        colours = {"cmap": palette, "vmin": centre - reach, "vmax": centre + reach}
    for (layer, shown), ax in zip(by_layer.items(), axes, strict=True):
        _heat_map(ax, shown, unit, colours)
        ax.set_title(layer)
    return figure


def _heat_map(ax: Axes, shown: Shown, unit: int, colours: Mapping[str, Any]) -> None:
    value, low, high = (unit * np.array(shown[key], float) for key in ("value", "low", "high"))
    image = ax.imshow(value, aspect="auto", **colours)
    dark = image.to_rgba(value)[..., :3].mean(axis=-1) < 0.5
    roomy, digits = value.shape[1] <= _WITH_INTERVALS, 2 if unit == 1 else 1
    for (row, column), number in np.ndenumerate(value):
        if np.isnan(number):
            continue
        stands_out = shown["stands_out"][row][column]
        text = f"{number:.{digits if roomy or unit == 1 else 0}f}" + ("*" if stands_out else "")
        if roomy and np.isfinite(high[row, column]):
            ends = np.clip([low[row, column], high[row, column]], -100, 100)
            text += "\n{:.{n}f}, {:.{n}f}".format(*ends, n=digits)
        ax.text(
            *(column, row, text),
            ha="center",
            va="center",
            fontsize=min(8, max(6, 96 / value.shape[1])),
            in_layout=False,  # Measuring them all would double the time.
            color="white" if dark[row, column] else "black",
            fontweight="bold" if stands_out else None,
        )
    slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(value.shape[1]), list(map(short, shown["columns"])), **slant)
    ax.set_yticks(range(value.shape[0]), list(map(short, shown["rows"])))
    ax.spines[:].set_visible(False)


def mediation(by_layer: Mapping[str, Sequence[Mapping[str, Any]]]) -> Figure:
    """Draws how much more often each rare cell goes to its main rival, split by cause."""
    count = min(_MEDIATION_ROWS, max(map(len, by_layer.values())))
    figure, axes = panels(len(by_layer), 5, 1.4 + 0.4 * count, across=2)
    causes = {"allocation": "the skewed encoder", "skewed_labels": "skewed labels as well"}
    for (layer, rows), ax in zip(by_layer.items(), axes, strict=True):
        rows = rows[:count]
        for offset, (key, cause) in zip((-0.2, 0.2), causes.items(), strict=True):
            bounds = np.array([[row[key]["value"], *row[key]["interval"]] for row in rows])
            value, low, high = 100 * bounds.T
            places, errors = np.arange(len(rows)) + offset, [value - low, high - value]
            ax.barh(places, value, 0.38, xerr=errors, label=cause, error_kw={"linewidth": 0.8})
        ax.set_yticks(range(len(rows)), [f"{short(r['row'])} → {short(r['column'])}" for r in rows])
        ax.invert_yaxis()
        ax.set(title=layer, xlabel="points added")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def maps(drawn: Sequence[Mapping[str, Any]]) -> Figure:
    figure, axes = panels(len(drawn), 5, 4.4, across=2)
    for found, ax in zip(drawn, axes, strict=True):
        marks = []
        for place, (name, points) in enumerate(found["points"].items()):
            style: dict[str, Any] = {"color": f"C{place}", "s": 12, "alpha": 0.6, "linewidths": 0}
            if name == found["marked"]:
                style = {"color": "black", "s": 16, "marker": "x", "linewidths": 0.9, "zorder": 3}
            marks.append(ax.scatter(*np.array(points).T, **style))
        ax.set_title(f"{found['title']}: {short(found['marked'])} marked")
        ax.set_axis_off()
        names = list(map(short, found["points"]))
        ax.legend(marks, names, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, fontsize=7)
    return figure
