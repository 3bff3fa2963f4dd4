"""Benchmarks of spurious cues, read from the layouts in which they are published."""

import re

import numpy as np
from etils import epath

from jaxcl.data.dataset import Source
from jaxcl.data.settings import DataSettings
from jaxcl.data.sources.folders import is_clutter, subfolders
from jaxcl.data.sources.image_files import FileList, read_files
from jaxcl.data.sources.table_file import read_table
from jaxcl.runtime.errors import JaxclError

_URBANCARS_SPLITS = {
    "train": "bg-0.95_co_occur_obj-0.95/train",
    "validation": "bg-0.5_co_occur_obj-0.5/val",
    "test": "bg-0.5_co_occur_obj-0.5/test",
}
_URBANCARS_GROUP = re.compile(r"obj-([a-z]+)_bg-([a-z]+)_co_occur_obj-([a-z]+)")
_WATERBIRDS_HEADER = re.compile(rb"img_filename\W+y\W+split\W+place\b", re.IGNORECASE)


def read_published(root: epath.Path, settings: DataSettings) -> Source | None:
    """Gives None if `root` is in neither layout."""
    if (root / _URBANCARS_SPLITS["train"]).is_dir():
        return _urbancars(root, settings)
    if (root / "metadata.csv").exists():
        with (root / "metadata.csv").open("rb") as file:
            if _WATERBIRDS_HEADER.search(file.read(4096)):
                return _waterbirds(root, settings)
    return None


def _urbancars(root: epath.Path, settings: DataSettings) -> Source:
    """Li et al., 2023. A folder is a group; its PNG files are masks, not examples."""
    lists = {}
    for split, folder in _URBANCARS_SPLITS.items():
        groups = subfolders(root / folder) if (root / folder).is_dir() else []
        rows = [
            (f"{folder}/{group}/{file.name}", *match.groups())
            for group in groups
            if (match := _URBANCARS_GROUP.fullmatch(group))
            for file in sorted((root / folder / group).glob("*.jpg"))
            if not is_clutter(file.name)
        ]
        if not rows:
            raise JaxclError(f"{root} looks like UrbanCars, but {folder} holds no images")
        paths, *columns = np.array(rows).T
        names = ("label", "background", "object")
        lists[split] = FileList(paths.tolist(), dict(zip(names, columns, strict=True)))
    return read_files(root, lists, settings)


def _waterbirds(root: epath.Path, settings: DataSettings) -> Source:
    """Sagawa et al., 2020. Splits, birds and places are all numbered."""
    table = read_table(root / "metadata.csv", ["img_filename"], "restore Waterbirds' own file")

    def named(column: str, *names: str) -> np.ndarray:
        numbers = {str(number): name for number, name in enumerate(names)}
        if odd := set(table[column].tolist()) - numbers.keys():
            raise JaxclError(
                f"Waterbirds' column {column!r} holds {odd.pop()!r}, not {list(numbers)}"
            )
        return np.array([numbers[value] for value in table[column]])

    splits = named("split", "train", "validation", "test")
    columns = {
        "label": named("y", "landbird", "waterbird"),
        "background": named("place", "land", "water"),
    }
    lists = {}
    for split in ("train", "validation", "test"):
        values = {name: column[splits == split] for name, column in columns.items()}
        lists[split] = FileList(table["img_filename"][splits == split].tolist(), values)
    return read_files(root, lists, settings)
