"""Accuracies, from each example's ranking of the classes."""

from typing import Any

import numpy as np

TOP = 5


def accuracies(ranking: np.ndarray, labels: np.ndarray, num_classes: int) -> dict[str, Any]:
    """Scores a ranking, (N, TOP). A class with no examples has no accuracy and no weight."""
    hits = ranking == labels[:, None]
    per_class = accuracy_by_group(hits[:, 0], labels, num_classes)
    return {
        "top1": float(hits[:, 0].mean()),
        "top5": float(hits.any(axis=1).mean()),
        "balanced": float(np.nanmean(per_class)),
        "per_class": [None if np.isnan(value) else float(value) for value in per_class],
    }


def accuracy_by_group(hits: np.ndarray, groups: np.ndarray, num_groups: int) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.bincount(groups, hits, num_groups) / np.bincount(groups, minlength=num_groups)


def confusion(predicted: np.ndarray, labels: np.ndarray) -> dict[str, list[int]]:
    """Lists the cells of the confusion matrix that are not empty."""
    cells, counts = np.unique(np.stack([labels, predicted]), axis=1, return_counts=True)
    return {"true": cells[0].tolist(), "predicted": cells[1].tolist(), "count": counts.tolist()}


def mean_and_interval(values: np.ndarray) -> dict[str, Any]:
    """Gives the mean of independent values, and from two or more its 95% t interval."""
    from scipy.special import stdtrit

    mean = float(np.mean(values))
    if len(values) < 2:
        return {"value": mean}
    margin = float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(len(values)))
    return {"value": mean, "interval": [mean - margin, mean + margin]}
