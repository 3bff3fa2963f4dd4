"""Which rows fit a probe, which tune it, and which score it."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from jaxcl.data.subsets import ranks_within
from jaxcl.runtime.errors import JaxclError, unknown

_SPELLINGS = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid", "dev", "eval"),
    "test": ("test", "testing"),
}


def usual_role(name: str) -> str | None:
    return next((ours for ours, usual in _SPELLINGS.items() if name.lower() in usual), None)


def role_in(name: str) -> tuple[str | None, str]:
    """Reads `seg_train` as ("train", "seg"), and `val2017` as ("validation", "2017")."""
    words = re.findall(r"[^\W\d_]+|\d+", name)
    for place, word in enumerate(words):
        if role := usual_role(word):
            return role, "_".join(words[:place] + words[place + 1 :]).lower()
    return None, name


def usual_roles(names: Iterable[str]) -> dict[str, str]:
    """Finds the splits among `names`. Longer ones count as a family, unlike `bullet_train`."""
    families: dict[str, dict[str, str]] = {"": {}}
    for name in names:
        role, rest = role_in(name)
        if role and (rest or usual_role(name)):
            families.setdefault(rest, {})[name] = role
    whole = [roles for roles in families.values() if {"train"} < set(roles.values())]
    return whole[0] if len(whole) == 1 and "train" not in families[""].values() else families[""]


def are_classes(names: Collection[str]) -> bool:
    """Tells folders such as `bus`, `car` and `train` from splits: a class may have such a name."""
    return len(usual_roles(names)) < min(2, len(names))


def match_splits(found: Iterable[str], named: Mapping[str, str]) -> dict[str, str]:
    """Maps our name for a split to the source's: the one that the user named, else a usual one."""
    found = list(found)
    for name in named.values():
        if name not in found:
            raise unknown("split", name, found)
    matched, roles = {}, usual_roles(found)
    for ours in _SPELLINGS:
        usual = [n for n in found if roles.get(n) == ours and n not in named.values()]
        if ours in named:
            matched[ours] = named[ours]
        elif len(usual) > 1:
            raise JaxclError(f"both {usual[0]!r} and {usual[1]!r} exist: set data.{ours}_split")
        elif usual:
            matched[ours] = usual[0]
    if matched and "train" not in matched:
        raise JaxclError(f"found the splits {found} but no 'train': set data.train_split")
    return matched


def is_labelled(labels: np.ndarray) -> bool:
    """Tells whether there are two classes to tell apart."""
    return len(np.unique(labels[labels >= 0])) > 1


def evaluation_split(labels: Mapping[str, np.ndarray]) -> str | None:
    """Picks `test` if it has labels, else `validation`, else a hold-out that was made before."""
    choices = ("test", "validation", "holdout")
    return next((s for s in choices if s in labels and (labels[s] >= 0).any()), None)


def has_own_validation(labels: Mapping[str, np.ndarray], evaluation: str | None) -> bool:
    """Tells whether the source has a labelled `validation` that is not needed for scoring."""
    spare = evaluation != "validation" and "validation" in labels
    return spare and bool((labels["validation"] >= 0).any())


def hold_out(labels: np.ndarray, digests: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Marks about `share` of each class. Rows with equal digests stay on one side.

    Every class keeps at least one row unmarked, and has one marked if it has two to give.
    """
    _, first_rows, group_of_row = np.unique(digests, return_index=True, return_inverse=True)
    group_labels = np.full(len(first_rows), -1)
    np.maximum.at(group_labels, group_of_row, labels)
    order = np.argsort(first_rows)  # So that the choice does not depend on the digests' values.
    classes, strata, counts = np.unique(
        group_labels[order], return_inverse=True, return_counts=True
    )
    quotas = np.where(classes >= 0, np.clip(np.round(share * counts), 1, counts - 1), 0)
    marked = np.empty(len(order), bool)
    marked[order] = ranks_within(strata, np.random.default_rng(seed)) < quotas[strata]
    return marked[group_of_row]
