"""From a source's name to a data set with numbered classes and a split to evaluate on."""

from collections.abc import Callable, Mapping

import numpy as np

from jaxcl.data import archives, arrays, compose, digits, folders, layouts, tables, text, tfds
from jaxcl.data.dataset import Dataset, Source, Split
from jaxcl.data.labels import MISSING, clean_text, find_column, number_columns
from jaxcl.data.settings import DataSettings
from jaxcl.data.splits import evaluation_split, has_own_validation, hold_out, is_labelled
from jaxcl.runtime.errors import JaxclError, listing, suggestion, unknown
from jaxcl.runtime.files import as_path, is_remote
from jaxcl.runtime.parts import find_part

# A built-in or user's source returns, for each split, the arrays that an .npz file would hold.
SOURCES: dict[str, Callable[[DataSettings], arrays.SplitArrays]] = {
    "digits_on_photos": digits.digits_on_photos,
}
USUAL_LABELS = ("label", "labels", "class", "class_name", "category", "target", "y")


def load_dataset(settings: DataSettings) -> Dataset:
    if settings.compose:
        source, settings = _compose(settings), settings.replace(classes=())
    else:
        source = _read_source(settings)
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


def is_path(source: str) -> bool:
    """Tells a file or folder from the name of a source."""
    if source in SOURCES or source.startswith("tfds:"):
        return False
    return is_remote(source) or ":" not in source or as_path(source).exists()


def _compose(settings: DataSettings) -> Source:
    """Cuts `data.classes` from the part that gives the label."""
    photos = settings.replace(compose=None, label=None)
    ink = settings.for_source(settings.digits)
    if settings.compose == "two_cues":
        return compose.two_cues(load_dataset(photos), load_dataset(ink), settings)
    photos, ink = photos.replace(classes=()), ink.replace(classes=settings.classes)
    return compose.digit_overlay(load_dataset(photos), load_dataset(ink), settings)


def _read_source(settings: DataSettings) -> Source:
    if settings.tokenizer:
        path = as_path(settings.source)
        if not (path.exists() and (found := tables.find_tables(path, settings))):
            raise JaxclError(
                f"a text encoder needs a table as data.source, and {settings.source!r} is neither "
                f"a file ({listing(tables.SUFFIXES)}) nor a folder with one named train"
            )
        return text.read(found, settings)
    if settings.source.startswith("tfds:"):
        return tfds.read(settings.source.removeprefix("tfds:"), settings)
    if not is_path(settings.source):
        make_arrays = find_part("data source", settings.source, SOURCES)
        return arrays.from_arrays(make_arrays(settings), settings)
    path = as_path(settings.source)
    if not path.exists():
        raise JaxclError(
            f"data.source {settings.source!r} is not a folder, a file or tfds:NAME. "
            f"For a built-in set, {suggestion(settings.source, SOURCES)}"
        )
    if path.suffix.lower() == ".zip" and not path.is_dir():
        path = archives.unpacked(path)
    if files := arrays.find_files(path, settings):
        return arrays.read(files, settings)
    if path.is_dir() and (published := layouts.read_published(path, settings)):
        return published
    if found := tables.find_tables(path, settings):
        return tables.read(found, settings)
    if not path.is_dir():
        raise JaxclError(
            f"{path} is not a folder, an .npz file or a table ({listing(tables.SUFFIXES)})"
        )
    if (path / "dataset_info.json").exists() and (path / "features.json").exists():
        return tfds.read_folder(path, settings)
    return folders.read(path, settings)


def _number_columns(source: Source) -> tuple[dict[str, Split], dict[str, list[str]]]:
    columns = {name: split.columns for name, split in source.splits.items()}
    counts = {name: len(split) for name, split in source.splits.items()}
    codes, class_names = number_columns(columns, counts, source.names)
    return {name: s.replace(columns=codes[name]) for name, s in source.splits.items()}, class_names


def choose_label(requested: str | None, columns: Mapping[str, object], setting: str) -> str:
    if requested is not None:
        return find_column(setting, requested, columns)
    usual = [name for name in USUAL_LABELS if name in columns]
    if not usual and len(columns) > 1:
        raise JaxclError(f"which column is the label? Set {setting} to one of {listing(columns)}")
    return next(iter(usual or columns), "label")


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
