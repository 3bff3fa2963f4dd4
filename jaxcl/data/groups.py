"""Names a group of examples in text: `truck`, `gender=F`, or `attorney&gender=F`."""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxcl.data.labels import clean_text, find_column
from jaxcl.runtime.errors import unknown


def conditions(group: str, class_names: Mapping[str, Sequence[str]], label: str) -> dict[str, int]:
    """Gives the value that `group` asks of each column. A bare value is a class of `label`."""
    found = {}
    for condition in [group] if group in class_names[label] else group.split("&"):
        header, _, value = map(clean_text, condition.partition("="))
        if clean_text(condition) in class_names[label] or not value:
            header, value = label, clean_text(condition)
        column = find_column(f"column in {group!r}", header, class_names)
        if value not in class_names[column]:
            raise unknown(f"value of {column}", value, class_names[column])
        found[column] = class_names[column].index(value)
    return found


def ranks_within(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Numbers the rows of each group from 0, in a random order."""
    shuffled = rng.permutation(len(groups))
    order = shuffled[np.argsort(groups[shuffled], kind="stable")]
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def thin(shares: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Marks each row's share of the rows with the same share and label, and at least one."""
    levels = np.unique(shares, return_inverse=True)[1]
    _, strata, sizes = np.unique(
        levels * (labels.max() + 2) + labels, return_inverse=True, return_counts=True
    )
    return ranks_within(strata, rng) < np.maximum(1, np.round(shares * sizes[strata]))
