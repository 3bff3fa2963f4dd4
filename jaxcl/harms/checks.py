"""Checks that embeddings and labels belong together, before an audit trusts them."""

from collections.abc import Sequence

import numpy as np

from jaxcl.data.subsets import spread_rows
from jaxcl.harms.cells import Cells
from jaxcl.harms.representation import Directions, unusable_rows
from jaxcl.harms.stored import Sheet
from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.storage.digests import digest

_CHECKED_ROWS = 20_000
_CLEARLY_ABOVE_CHANCE = 3  # Standard deviations.


def usable_rows(encoders: Sequence[dict[str, Directions]], sheets: Sequence[Sheet]) -> np.ndarray:
    usable = np.ones(len(sheets[0]), bool)
    for encoder, sheet in zip(encoders, sheets, strict=True):
        for layer, embeddings in encoder.items():
            broken, zero = unusable_rows(embeddings.features).values()
            if len(broken):
                raise JaxclError(
                    f"{layer} of {sheet.name} is NaN or infinite in row {listing(broken, 5)}"
                )
            usable &= ~np.isin(np.asarray(embeddings.order), zero)
    return usable


def check_agreement(
    first: tuple[np.ndarray, list[str]], second: tuple[np.ndarray, list[str]], *sheets: Sheet
) -> None:
    one, other = (np.array([*names, ""])[codes] for codes, names in (first, second))
    # One source may number the classes that another names.
    pairs = len(np.unique(np.char.add(np.char.add(one, "\n"), other)))
    if pairs > min(len(np.unique(one)), len(np.unique(other))):
        raise JaxclError(
            f"{sheets[0].name} and {sheets[1].name} give other labels to the same rows: "
            "they must embed the same examples"
        )


def check_distinct(encoders: Sequence[dict[str, Directions]], sheets: Sequence[Sheet]) -> None:
    """One encoder given twice would look like two seeds that agree exactly."""
    rows, seen = spread_rows(len(sheets[0]), 1000), dict[str, str]()
    for encoder, sheet in zip(encoders, sheets, strict=True):
        content = digest(*(np.nan_to_num(layer[rows]) for layer in encoder.values()))
        if content in seen:
            raise JaxclError(f"{seen[content]} and {sheet.name} hold the same embeddings")
        seen[content] = sheet.name


def check_predictive(embeddings: Directions, cells: Cells, name: str) -> None:
    """Sends each half of the examples to the nearest class mean of the other half."""
    cells = cells.cut_to(max(10, _CHECKED_ROWS // len(cells)))
    labels, points = cells.labels[cells.codes], embeddings[cells.rows]
    predicted, count = np.empty_like(labels), len(cells.label_names)
    for half in (cells.ranks % 2 == 0, cells.ranks % 2 == 1):
        means = embeddings.sums(cells.rows[half], labels[half], count)
        means /= np.bincount(labels[half])[:, None]
        predicted[~half] = (points[~half] @ means.T - np.sum(means**2, axis=1) / 2).argmax(axis=1)
    chance = np.bincount(labels) @ np.bincount(predicted, minlength=count) / len(labels) ** 2
    accuracy, noise = np.mean(predicted == labels), np.sqrt(chance * (1 - chance) / len(labels))
    if accuracy <= chance + _CLEARLY_ABOVE_CHANCE * noise:
        raise JaxclError(
            f"{name} predicts the labels no better than chance ({accuracy:.0%} against "
            f"{chance:.0%}), so its rows may be in another order: give ids to join on"
        )
