"""What the report of one run, or of one feature folder, says."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from etils import epath

from jaxcl.data.subsets import spread_rows
from jaxcl.features import Features, FeatureSplit
from jaxcl.features.layers import own_layers
from jaxcl.report import drawing
from jaxcl.report.drawing import data_url
from jaxcl.report.page import Section, write_page
from jaxcl.report.run import figures, tables
from jaxcl.runtime.dotted import flatten
from jaxcl.storage.files import read_json
from jaxcl.storage.run_folder import RunFolder


def write(
    folder: RunFolder, results: Mapping[str, Any] | None, features: Features | None
) -> epath.Path:
    """Shows what there is: a run may not be probed yet, and bare features have no curves."""
    lead = "This run has not been probed yet."
    if results:
        origin = results["features"]
        known = f"Step {origin['step']}, on {origin['source']}." if origin["step"] else ""
        lead = f"{results['description']} {known}"
    with drawing.style():
        sections = [*(_probing(results, features) if results else ()), *_training(folder)]
    return write_page(folder.path, f"jaxcl report: {folder.path.name}", lead, sections)


def _probing(results: Mapping[str, Any], features: Features | None) -> Iterator[Section]:
    own = own_layers(results["layers"])
    labelled = results["label"] is not None
    bars = data_url(figures.layer_bars(results)) if labelled else None
    yield Section("Layers", tables.findings(results), tables.layer_table(results), bars)
    for title, task in results["tasks"].items():
        picture = data_url(figures.spectra(task["spectra"])) if "spectra" in task else None
        yield Section(
            f"Task: {title}", [tables.task_caption(task)], tables.task_table(task), picture
        )
    if labelled:
        matrices = data_url(figures.confusions(results, own))
        yield Section("Confusion matrices", ["Of the linear probe."], picture=matrices)
        by_class = tables.class_table(results)
        yield Section("Linear accuracy by class", table=by_class, folded=len(by_class) > 21)
    else:
        yield _neighbours(results["neighbours"], features.splits["train"] if features else None)
    if features:
        text = (
            f"t-SNE of up to {figures.MAP_POINTS} examples. "
            "Near points are alike; distances between clusters mean little."
        )
        yield Section("Map", [text], picture=data_url(figures.maps(features, results, own)))


def _neighbours(neighbours: Mapping[str, Any], split: FeatureSplit | None) -> Section:
    text = (
        f"Each row shows an example, then its nearest neighbours in {neighbours['layer']} "
        f"among {neighbours['among']:,} examples."
    )
    if split is None or split.previews is None:
        rows = [[query["ids"][0], ", ".join(query["ids"][1:])] for query in neighbours["queries"]]
        return Section("Nearest neighbours", [text], [["example", "neighbours"], *rows])
    shown = spread_rows(len(split), len(split.previews))
    gallery = [
        [
            (data_url(np.array(split.previews[np.searchsorted(shown, row)])), name)
            for row, name in zip(query["rows"], query["ids"], strict=True)
        ]
        for query in neighbours["queries"]
    ]
    return Section("Nearest neighbours", [text], gallery=gallery)


def _training(folder: RunFolder) -> Iterator[Section]:
    if metrics := folder.read_metrics():
        yield Section("Training", picture=data_url(figures.curves(metrics)))
    if folder.views.exists():
        text = "Images of the first batch, above the views that the first step made of them."
        yield Section("Sample views", [text], picture=data_url(folder.views.read_bytes()))
    if folder.config.exists():
        settings = flatten(read_json(folder.config)).items()
        rows = [[key, json.dumps(value, ensure_ascii=False)] for key, value in settings]
        yield Section("Config", table=[["key", "value"], *rows], folded=True)
