"""From a source's name to a data set with numbered classes and a split to evaluate on."""

from collections.abc import Mapping

import numpy as np

from jaxcl.data.dataset import Dataset, Source, Split
from jaxcl.data.decoding.pixel_format import PixelFormat
from jaxcl.data.labels import MISSING, choose_label, clean_text, number_columns
from jaxcl.data.settings import DataSettings
from jaxcl.data.sources import compose, read_source
from jaxcl.data.splits import evaluation_split, has_own_validation, hold_out, is_labelled
from jaxcl.runtime.errors import JaxclError, unknown


def load_dataset(settings: DataSettings) -> Dataset:
    if settings.compose:
        source, settings = _compose(settings), settings.replace(classes=())
    else:
        source = read_source(settings)
    splits, class_names = _number_columns(source)
    label = choose_label(settings.label, class_names, "data.label")
    if settings.classes:
        names = class_names.get(label, [])
        splits, class_names[label] = _keep_classes(splits, label, names, settings)
    if "label" not in class_names:  # Feature folders always have a label.npy.
        class_names["label"] = class_names.get(label, [])
        splits = {name: _with_label(split, label) for name, split in splits.items()}
    if not len(splits["train"]):
        raise JaxclError(f"{settings.source} has no training examples")
    return _assign_roles({n: s for n, s in splits.items() if len(s)}, class_names, label, settings)


def _compose(settings: DataSettings) -> Source:
    """Cuts `data.classes` from the part that gives the label."""
    if not PixelFormat.of(settings).is_rgb8:
        raise JaxclError("data.compose makes 8-bit RGB: remove data.channels and data.pixel_range")
    photos = settings.replace(compose=None, label=None, **PixelFormat()._asdict())
    ink = settings.for_source(settings.digits).replace(**PixelFormat()._asdict())
    if settings.compose == "two_cues":
        return compose.two_cues(load_dataset(photos), load_dataset(ink), settings)
    photos, ink = photos.replace(classes=()), ink.replace(classes=settings.classes)
    return compose.digit_overlay(load_dataset(photos), load_dataset(ink), settings)


def _number_columns(source: Source) -> tuple[dict[str, Split], dict[str, list[str]]]:
    columns = {name: split.columns for name, split in source.splits.items()}
    counts = {name: len(split) for name, split in source.splits.items()}
    codes, class_names = number_columns(columns, counts, source.names)
    return {name: s.replace(columns=codes[name]) for name, s in source.splits.items()}, class_names


def _with_label(split: Split, label: str) -> Split:
    values = split.columns.get(label, np.full(len(split), MISSING, np.int32))
    return split.replace(columns={**split.columns, "label": values})


def _keep_classes(
    splits: Mapping[str, Split], label: str, names: list[str], settings: DataSettings
) -> tuple[dict[str, Split], list[str]]:
    codes = {name: code for code, name in enumerate(names)}
    if not any(name.isdecimal() for name in names):  # Then a number can only be an index.
        codes |= {str(code): code for code in range(len(names))}
    for name in settings.classes:
        if clean_text(name) not in codes:
            raise unknown("class in data.classes", name, names)
    order = np.unique([codes[clean_text(name)] for name in settings.classes])
    cut = {}
    for name, split in splits.items():
        split = split.take(np.isin(split.columns[label], order))
        renumbered = np.searchsorted(order, split.columns[label]).astype(np.int32)
        cut[name] = split.replace(columns={**split.columns, label: renumbered})
    return cut, [names[code] for code in order]


def _assign_roles(
    splits: dict[str, Split], class_names: dict[str, list[str]], label: str, settings: DataSettings
) -> Dataset:
    labels = {name: split.columns[label] for name, split in splits.items()}
    train = splits["train"]
    if not is_labelled(labels["train"]):
        note = "nothing: the training examples have fewer than two classes"
        return Dataset(splits, class_names, label, None, note, np.zeros(len(train), bool))

    evaluation = evaluation_split(labels)
    note = f"the source's {evaluation} split"
    if evaluation is None:
        held = hold_out(labels["train"], train.digests, settings.holdout_share, settings.split_seed)
        if not held.any():
            raise JaxclError(
                f"every class of {label!r} has one example, so none can be held out: "
                "choose another data.label, or set data.folders_are_classes=False"
            )
        evaluation = "holdout" if "test" in splits else "test"
        note = f"a {settings.holdout_share:.0%} hold-out (data.split_seed={settings.split_seed})"
        splits |= {"train": train.take(~held), evaluation: train.take(held)}
        train = splits["train"]

    for_validation = np.zeros(len(train), bool)
    if not has_own_validation(labels, evaluation):
        for_validation = hold_out(
            train.columns[label], train.digests, settings.validation_share, settings.split_seed
        )
    return Dataset(splits, class_names, label, evaluation, note, for_validation)
