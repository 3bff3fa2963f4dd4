"""Finds the files that a table lists, though it may have been written on another machine."""

import collections
import functools
import itertools
import posixpath
import unicodedata
from collections.abc import Sequence

from etils import epath

from jaxcl.data.sources.folders import is_image_name, shared_folders
from jaxcl.data.subsets import spread_rows

_SAMPLE = 20


def locate(cells: Sequence[str], root: epath.Path, starts: Sequence[str]) -> list[str] | None:
    """Gives each cell's path from `root`, or None if the cells do not seem to name files there.

    One reading serves the whole table, so that a missing file is never taken for a namesake:
    the paths start in one of `starts`, perhaps without some of the folders that they all share.
    """
    paths, disk = [cell.replace("\\", "/") for cell in cells], _Disk(root)
    sample = [paths[row] for row in spread_rows(len(paths), _SAMPLE)]

    def read(path: str, start: str, dropped: int) -> str:
        rest = path.split("/", dropped)[-1]
        return disk.spelling(posixpath.normpath(posixpath.join(start, rest)))

    best, most = (starts[0], 0), 0
    for dropped, start in itertools.product(range(len(shared_folders(paths)) + 1), starts):
        found = sum((root / read(path, start, dropped)).is_file() for path in sample)
        if found > most:
            best, most = (start, dropped), found
        if most > len(sample) / 2:  # The plainest reading that mostly works.
            break
    return [read(path, *best) for path in paths] if most else None


class _Disk:
    """Windows ignores case, macOS ignores how accents are composed, and ids omit the suffix."""

    def __init__(self, root: epath.Path) -> None:
        self._root = root
        self._folder = functools.cache(self._list)

    def spelling(self, path: str) -> str:
        folder, name = posixpath.split(path)
        if not name:
            return path
        folder, names, by_loose_name = self._folder(folder)
        alike = [name] if name in names else by_loose_name.get(_loosely(name), [])
        return posixpath.join(folder, alike[0] if len(alike) == 1 else name)

    def _list(self, folder: str) -> tuple[str, set[str], dict[str, list[str]]]:
        folder, by_loose_name = self.spelling(folder), collections.defaultdict(list)
        try:
            names = {path.name for path in (self._root / folder).iterdir()}
        except OSError:
            names = set()
        for name in names:
            by_loose_name[_loosely(name)].append(name)
            if is_image_name(name):
                by_loose_name[_loosely(posixpath.splitext(name)[0])].append(name)
        return folder, names, by_loose_name


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
