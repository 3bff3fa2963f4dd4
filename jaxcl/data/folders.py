"""Folders of images: `[SPLIT/][CLASS/]**/FILE`."""

import collections
import os

import numpy as np
from etils import epath

from jaxcl.data.dataset import Source
from jaxcl.data.image_files import FileList, read_files
from jaxcl.data.settings import DataSettings
from jaxcl.data.splits import match_splits
from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.runtime.files import is_remote
from jaxcl.runtime.messages import say

_IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
    | {".ppm", ".pgm", ".pbm", ".jp2", ".avif", ".heic", ".heif"}
)


def is_clutter(name: str) -> bool:
    """Tells what editors, notebooks, archivers and file servers leave behind."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__", "@eaDir")


def subfolders(root: epath.Path) -> list[str]:
    return sorted(p.name for p in root.iterdir() if not is_clutter(p.name) and p.is_dir())


def read(root: epath.Path, settings: DataSettings) -> Source:
    images, ignored = _walk(root)
    tops = sorted({path.partition("/")[0] for path in images if "/" in path})
    folders = match_splits(tops, settings.named_splits())
    prefixes = {name: f"{folder}/" for name, folder in folders.items()} or {"train": ""}
    paths = {name: [p for p in images if p.startswith(start)] for name, start in prefixes.items()}
    if outside := len(images) - sum(map(len, paths.values())):
        ignored[f"images outside {' and '.join(prefixes.values())}"] = outside
    if ignored:
        say(f"Ignoring in {root}: {listing(f'{n} {kind}' for kind, n in ignored.most_common())}")
    if not paths["train"]:
        raise JaxclError(f"{root} holds no images, no train.npz and no metadata.csv")

    classes = {name: _class_folders(paths[name], prefixes[name]) for name in paths}
    known = set(classes["train"]) - {""}
    if len(known) < 2 or not settings.folders_are_classes:
        return read_files(root, {name: FileList(paths[name], {}) for name in paths}, settings)
    say(f"Taking {len(known)} subfolders as classes (data.folders_are_classes=False to stop that)")
    lists = {}
    for name, labels in classes.items():
        is_container = len(set(labels)) == 1 and labels[0] not in known  # Such as test/images/.
        lists[name] = FileList(paths[name], {} if is_container else {"label": np.array(labels)})
    return read_files(root, lists, settings)


def _class_folders(paths: list[str], prefix: str) -> list[str]:
    parts = (path.removeprefix(prefix).partition("/") for path in paths)
    return [folder if slash else "" for folder, slash, _ in parts]


def _walk(root: epath.Path) -> tuple[list[str], collections.Counter[str]]:
    """Gives the images' relative paths in a fixed order, and counts what else is there."""
    images: list[str] = []
    ignored: collections.Counter[str] = collections.Counter()
    tree = root.walk() if is_remote(root) else os.walk(root, onerror=_refuse, followlinks=True)
    for place, children, files in tree:
        folder = epath.Path(place)
        children[:] = [name for name in children if not _skips(folder, name)]
        prefix = "".join(f"{part}/" for part in folder.parts[len(root.parts) :])
        if any(map(is_clutter, prefix.split("/"))):
            continue
        for name in files:
            suffix = os.path.splitext(name)[1].lower()
            if is_clutter(name):
                ignored["hidden files"] += 1
            elif suffix in _IMAGE_SUFFIXES:
                images.append(prefix + name)
            else:
                ignored[f"{suffix or 'suffixless'} files"] += 1
    return sorted(images), ignored


def _skips(folder: epath.Path, name: str) -> bool:
    """Tells clutter, and a link that leads back to a folder above it."""
    target = os.path.realpath(folder / name)
    return is_clutter(name) or f"{os.path.realpath(folder)}/".startswith(f"{target}/")


def _refuse(error: OSError) -> None:
    raise JaxclError(f"cannot list {error.filename}: {error.strerror}")
