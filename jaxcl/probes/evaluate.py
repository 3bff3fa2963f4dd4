"""Probes every layer of stored features, and recommends one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxcl.data.labels import find_column
from jaxcl.data.splits import is_labelled
from jaxcl.data.subsets import spread_rows
from jaxcl.features import Features
from jaxcl.features.layers import own_layers
from jaxcl.probes import diagnostics, linear, scores
from jaxcl.probes.knn import knn_ranking
from jaxcl.probes.roles import Part, Roles, assign_roles
from jaxcl.probes.rows import BLOCK_ROWS, Rows, Scaling
from jaxcl.probes.settings import ProbeSettings
from jaxcl.runtime.errors import JaxclError, unknown
from jaxcl.runtime.logs import logger, progress
from jaxcl.runtime.memory import if_memory_runs_out

_MOST_CLASSES = 25_000


@if_memory_runs_out("probing", "lower probe.device_gib")
def probe_features(features: Features, settings: ProbeSettings) -> dict[str, Any]:
    """Gives what results.json holds. Without labels, that is only the checks that need none."""
    label = _choose_label(features, settings)
    if label and (count := len(features.class_names[label])) > _MOST_CLASSES:
        raise JaxclError(
            f"column {label!r} has {count:,} classes, and probes take up to {_MOST_CLASSES:,}: "
            "if it holds ids or measurements, set probe.label to another"
        )
    _check_finite(features)
    train = features.splits["train"]
    layers: dict[str, Any] = {
        name: {
            "width": train.layers[name].shape[1],
            **diagnostics.collapse_check(train.layers[name]),
        }
        for name in features.layers
    }
    if label is None:
        neighbours = diagnostics.nearest_neighbours(train, features.layers[0])
        return {"label": None, "layers": layers, "neighbours": neighbours}

    roles = assign_roles(features, label, settings.seed)
    with progress("Probing", len(layers), unit="layer") as bar:
        for name in layers:
            layers[name] |= _probe_layer(features, name, label, roles, settings)
            bar.update()
    own = own_layers(layers)
    return {
        "label": label,
        "class_names": features.class_names[label],
        "evaluation": _describe(roles.evaluation) | {"note": roles.evaluation_note},
        "validation": _describe(roles.validation),
        "training": _describe(roles.training),
        "recommended": max(own, key=lambda name: layers[name]["linear"]["validation_top1"]),
        "layers": layers,
    }


def headline_scores(results: Mapping[str, Any]) -> dict[str, Any]:
    """Gives each layer's accuracies in the form that tasks give theirs."""
    return {
        name: {
            "linear": {"value": layer["linear"]["top1"]},
            "kNN": {"value": layer["knn"]["top1"]},
            "validation": {"value": layer["linear"]["validation_top1"]},
        }
        for name, layer in results["layers"].items()
        if "linear" in layer
    }


def _describe(part: Part) -> dict[str, Any]:
    return {"split": part.split, "examples": len(part.rows)}


def _choose_label(features: Features, settings: ProbeSettings) -> str | None:
    columns = features.splits["train"].columns
    if settings.label is None:
        label = features.label
        if columns and label not in columns:
            raise unknown("probe.label", label, columns)
        return label if label in columns and is_labelled(columns[label]) else None
    label = find_column("probe.label", settings.label, columns)
    if not is_labelled(columns[label]):
        raise JaxclError(f"column {label!r} has fewer than two classes in train: choose another")
    return label


def _check_finite(features: Features) -> None:
    for name, split in features.splits.items():
        for layer, values in split.layers.items():
            for start in range(0, len(values), BLOCK_ROWS):
                finite = np.isfinite(values[start : start + BLOCK_ROWS]).all(axis=1)
                if not finite.all():
                    row = start + int(finite.argmin())
                    raise JaxclError(
                        f"{name}/{layer}.npy holds NaN or infinity, first in row {row}"
                    )


def _probe_layer(
    features: Features, layer: str, label: str, roles: Roles, settings: ProbeSettings
) -> dict[str, Any]:
    num_classes = len(features.class_names[label])
    scaling = Scaling.of(features.splits["train"].layers[layer], roles.fit.rows)

    def load(part: Part) -> Rows:
        split = features.splits[part.split]
        return Rows(split.layers[layer], split.columns[label], part.rows, scaling, settings)

    fit_rows, validation, evaluation = map(load, (roles.fit, roles.validation, roles.evaluation))
    probe = linear.LinearProbe(fit_rows, num_classes, settings)
    fit, validation_top1 = probe.tune(validation)
    also = [validation] if roles.validation.split == "train" else []
    fit = probe.fit(fit.penalty, fit, also)
    if not fit.converged:
        logger.info(f"The linear probe of {layer} did not converge: raise probe.max_iterations")

    ranking = linear.ranking(fit, evaluation)
    queries, scored = evaluation, roles.evaluation
    if len(evaluation) > settings.knn_queries:  # Or the time would grow with the data's square.
        some = scored.rows[spread_rows(len(evaluation), settings.knn_queries)]
        queries = load(Part(scored.split, some))
    neighbours = knn_ranking([fit_rows, *also], queries, num_classes, settings)
    knn = scores.accuracies(neighbours, queries.labels, num_classes)
    return {
        "linear": {
            **scores.accuracies(ranking, evaluation.labels, num_classes),
            "validation_top1": validation_top1,
            "penalty": fit.penalty,
            "converged": fit.converged,
            "confusion": scores.confusion(ranking[:, 0], evaluation.labels),
        },
        "knn": knn | {"examples": len(queries)},
    }
