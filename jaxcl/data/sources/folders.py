"""Folders of images: `[SPLIT/][CLASS/]**/FILE`."""

import collections
import os
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
from etils import epath

from jaxcl.data.dataset import Source
from jaxcl.data.labels import clean_text
from jaxcl.data.settings import DataSettings
from jaxcl.data.sources.image_files import FileList, read_files
from jaxcl.data.splits import are_classes, match_splits, usual_role, usual_roles
from jaxcl.runtime.errors import JaxclError, counted, listing
from jaxcl.runtime.logs import logger
from jaxcl.storage.files import is_remote

_IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
    | {".ppm", ".pgm", ".pbm", ".jp2", ".avif", ".heic", ".heif"}
)
_MAY_HOLD_LABELS = (".csv", ".tsv", ".jsonl", ".parquet", ".npz", ".xlsx", ".xls", ".ods")


def is_clutter(name: str) -> bool:
    """Tells what editors, notebooks, archivers and file servers leave behind."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__", "@eaDir")


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _IMAGE_SUFFIXES


def shared_folders(paths: Sequence[str]) -> list[str]:
    """Gives the folders with which all of `paths` start."""
    return os.path.commonprefix(paths).split("/")[:-1]  # noqa: RUF071


def subfolders(root: epath.Path) -> list[str]:
    return sorted(p.name for p in root.iterdir() if not is_clutter(p.name) and p.is_dir())


def read(root: epath.Path, settings: DataSettings) -> Source:
    images, others = _walk(root)
    prefixes = _split_folders(images, settings)
    paths = {name: [p for p in images if p.startswith(start)] for name, start in prefixes.items()}
    _say_ignored(root, others, len(images) - sum(map(len, paths.values())), prefixes.values())
    if not paths["train"]:
        raise JaxclError(f"{root} holds no images, no train.npz and no metadata.csv")

    known = set(map(clean_text, set(_class_folders(paths["train"], prefixes["train"])))) - {""}
    if len(known) < 2 or not settings.folders_are_classes:
        return read_files(root, {name: FileList(paths[name], {}) for name in paths}, settings)
    logger.info(
        f"Taking {len(known)} subfolders as classes (data.folders_are_classes=False to stop that)"
    )
    labels = {name: np.array(_class_folders(paths[name], prefixes[name], known)) for name in paths}
    return read_files(root, {n: FileList(paths[n], {"label": labels[n]}) for n in paths}, settings)


def _split_folders(images: list[str], settings: DataSettings) -> dict[str, str]:
    """Gives the start of each split's paths."""
    named = settings.named_splits()
    start = _unwrap(images, "", lambda folder: usual_role(folder) or folder in named.values())
    tops = sorted(set(_next_folders(images, start)) - {""})
    if not named and are_classes(tops):
        train = tuple(
            f"{start}{top}/" for top, role in usual_roles(tops).items() if role == "train"
        )
        if not any("/" in p[len(train[0]) :] for p in images if p.startswith(train)):
            return {"train": start}
    folders = match_splits(tops, named)
    return {name: f"{start}{folder}/" for name, folder in folders.items()} or {"train": start}


def _class_folders(paths: list[str], start: str, known: Collection[str] = ()) -> list[str]:
    return _next_folders(paths, _unwrap(paths, start, lambda folder: clean_text(folder) in known))


def _unwrap(paths: list[str], start: str, is_meant: Callable[[str], object]) -> str:
    """Goes down through folders that only wrap all of `paths`, as in `train/train/CLASS`."""
    for folder in shared_folders(paths)[start.count("/") :]:
        if is_meant(folder):
            break
        start += f"{folder}/"
    return start


def _next_folders(paths: list[str], start: str) -> list[str]:
    parts = (path.removeprefix(start).partition("/") for path in paths)
    return [folder if slash else "" for folder, slash, _ in parts]


def _say_ignored(root: epath.Path, others: list[str], outside: int, read: Iterable[str]) -> None:
    kinds = collections.Counter(map(_kind_of, others))
    counts = [counted(count, f"{kind} file") for kind, count in kinds.most_common()]
    if outside:
        counts.append(f"{counted(outside, 'image')} outside {' and '.join(read)}")
    if counts:
        logger.info(f"Ignoring in {root}: {listing(counts)}")
    if sources := [path for path in others if _kind_of(path) in _MAY_HOLD_LABELS]:
        logger.info(
            f"To read {listing(sources, 3)}, name it as data.source; save a spreadsheet as CSV"
        )


def _kind_of(path: str) -> str:
    name = os.path.basename(path)
    return "hidden" if is_clutter(name) else os.path.splitext(name)[1].lower() or "suffixless"


def _walk(root: epath.Path) -> tuple[list[str], list[str]]:
    """Gives the relative paths of the images, and of the other files, in a fixed order."""
    images: list[str] = []
    others: list[str] = []
    tree = root.walk() if is_remote(root) else os.walk(root, onerror=_refuse, followlinks=True)
    for place, children, files in tree:
        folder = epath.Path(place)
        children[:] = [name for name in children if not _skips(folder, name)]
        prefix = "".join(f"{part}/" for part in folder.parts[len(root.parts) :])
        if any(map(is_clutter, prefix.split("/"))):
            continue
        for name in files:
            is_image = is_image_name(name) and not is_clutter(name)
            (images if is_image else others).append(prefix + name)
    return sorted(images), sorted(others)


def _skips(folder: epath.Path, name: str) -> bool:
    """Tells clutter, and a link that leads back to a folder above it."""
    target = os.path.realpath(folder / name)
    return is_clutter(name) or f"{os.path.realpath(folder)}/".startswith(f"{target}/")


def _refuse(error: OSError) -> None:
    raise JaxclError(f"cannot list {error.filename}: {error.strerror}")
