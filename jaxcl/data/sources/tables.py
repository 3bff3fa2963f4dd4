"""Images listed in a metadata table, with any number of label and group columns."""

import collections
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from etils import epath

from jaxcl.data.dataset import Source
from jaxcl.data.labels import column_name
from jaxcl.data.settings import DataSettings
from jaxcl.data.sources.folders import subfolders
from jaxcl.data.sources.image_files import FileList, read_files
from jaxcl.data.sources.listed_paths import locate
from jaxcl.data.sources.table_file import read_table
from jaxcl.data.splits import are_classes, match_splits, usual_role
from jaxcl.runtime.errors import JaxclError, counted, listing
from jaxcl.runtime.logs import logger

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
_TABLE_NAMES = ("metadata", "labels")
PATH_COLUMNS = (
    *("path", "file_path", "filepath", "image_path", "img_path"),
    *("file_name", "filename", "img_filename", "image_name", "file", "image", "img"),
    *("image_id", column_name("id")),
)


class Tables(NamedTuple):
    root: epath.Path
    files: Mapping[str | None, epath.Path]  # By split; under None, one table for all splits.


def find_tables(path: epath.Path, settings: DataSettings) -> Tables | None:
    if not path.is_dir():
        return Tables(path.parent, {None: path}) if path.suffix.lower() in SUFFIXES else None
    if table := _metadata_in(path):
        return Tables(path, {None: table})
    by_name = {file.stem: file for file in path.iterdir() if file.suffix.lower() in SUFFIXES}
    named = settings.named_splits().values()
    for folder in subfolders(path):
        if (folder in named or usual_role(folder)) and (table := _metadata_in(path / folder)):
            by_name.setdefault(folder, table)
    if not any(name == settings.train_split or usual_role(name) == "train" for name in by_name):
        return None
    matched = match_splits(by_name, settings.named_splits())
    return Tables(path, {ours: by_name[theirs] for ours, theirs in matched.items()})


def _metadata_in(folder: epath.Path) -> epath.Path | None:
    names = [name + suffix for name in _TABLE_NAMES for suffix in SUFFIXES]
    found = {file.name.lower(): file for file in folder.iterdir() if file.name.lower() in names}
    return next((found[name] for name in names if name in found), None)


def read(tables: Tables, settings: DataSettings) -> Source:
    lists: dict[str, FileList] = {}
    for split, file in tables.files.items():
        paths, columns = _read_one(file, tables.root, settings)
        given = columns.pop("split", None)
        values = np.char.partition(paths, "/")[:, 0] if given is None else given
        members = (
            {split: slice(None)}
            if split
            else split_rows(file, values, settings, is_stated=given is not None)
        )
        for name, rows in members.items():
            lists[name] = FileList(paths[rows].tolist(), {c: v[rows] for c, v in columns.items()})
    counts = collections.Counter(path for files in lists.values() for path in files.paths)
    if repeated := [path for path, count in counts.items() if count > 1]:
        raise JaxclError(f"the table lists these more than once: {listing(repeated)}")
    return read_files(tables.root, lists, settings)


def _read_one(
    file: epath.Path, root: epath.Path, settings: DataSettings
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    keys = [column_name(settings.image_key)] if settings.image_key else PATH_COLUMNS
    columns = read_table(file, keys, "set data.image_key to the column of image paths")
    cells = columns.pop(next(key for key in keys if key in columns))
    if blank := int((cells == "").sum()):
        raise JaxclError(f"{file} has {counted(blank, 'row')} with no image path")
    # Paths start at the table's folder, at the source's, or in a folder named like the table.
    own = "/".join(file.parent.parts[len(root.parts) :])
    paths = locate(cells.tolist(), root, (own, "", file.stem, "images"))
    if paths is None:
        raise JaxclError(
            f"the images that {file} lists, such as {str(cells[0])!r}, are not in {root}: "
            "make their paths relative to the table, or set data.image_key to another column"
        )
    return np.array(paths), columns


def split_rows(
    file: epath.Path, values: np.ndarray, settings: DataSettings, *, is_stated: bool
) -> Mapping[str, np.ndarray | slice]:
    """Splits by a `split` column, or by each path's first folder if those are splits' names."""
    named = settings.named_splits()
    if is_stated:
        values, named = np.char.lower(values), {k: v.lower() for k, v in named.items()}
    found = np.unique(values).tolist()
    if not (is_stated or named) and are_classes(found):
        return {"train": slice(None)}
    matched = match_splits(found, named)
    if not matched:
        raise JaxclError(
            f"the split column of {file} holds {listing(found)}: "
            "set data.train_split and data.test_split"
        )
    if others := [name for name in found if name not in matched.values()]:
        rows = counted(int(np.isin(values, others).sum()), "row")
        if is_stated and not named:  # More likely a slip than a wish to leave them out.
            raise JaxclError(
                f"{file} has {rows} with the split {listing(map(repr, others))}: "
                "correct them, or set data.train_split to leave other splits out"
            )
        logger.info(f"Ignoring {rows} of {file.name} in other splits: {listing(map(repr, others))}")
    return {ours: values == theirs for ours, theirs in matched.items()}
