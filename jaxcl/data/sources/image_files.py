"""Turns lists of image files into splits, after checking every file."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from etils import epath

from jaxcl.data.dataset import Source, Split
from jaxcl.data.decoding import decode
from jaxcl.data.decoding.pixel_format import PixelFormat, Survey
from jaxcl.data.settings import DataSettings
from jaxcl.data.sources.index import Index, signature
from jaxcl.data.workers import worker_pool
from jaxcl.runtime.errors import JaxclError, counted, listing
from jaxcl.runtime.logs import logger, progress
from jaxcl.storage.files import is_remote

_FILES_A_TASK = 32


@dataclasses.dataclass(frozen=True)
class FileList:
    paths: Sequence[str]  # Relative to the source's folder; they are the examples' ids.
    columns: Mapping[str, np.ndarray]


def read_files(root: epath.Path, lists: Mapping[str, FileList], settings: DataSettings) -> Source:
    splits: dict[str, Split] = {}
    faults: dict[str, str] = {}
    checked = {
        name: _check(str(root), name, files.paths, settings) for name, files in lists.items()
    }
    pixels = format_of(checked["train"][0], settings)
    for name, files in lists.items():
        facts, broken = checked[name]
        faults |= broken
        read = functools.partial(_read_row, str(root), files.paths)
        split = split_of(read, np.array(files.paths, str), facts, files.columns, pixels)
        is_sound = facts["bands"] > 0
        splits[name] = split.take(is_sound)
        if broken and settings.skip_broken:
            skipped = counted(len(broken), "broken file")
            logger.info(f"Skipping {skipped} of {name}{_by_group(split.take(~is_sound))}")
    if faults and not settings.skip_broken:
        lines = "".join(f"\n  {path}: {cause}" for path, cause in faults.items())
        raise JaxclError(
            f"{counted(len(faults), 'file')} in {root} cannot be read. "
            f"Repair or remove them, or set data.skip_broken=True:{lines}"
        )
    return Source(splits)


def format_of(facts: decode.Facts, settings: DataSettings) -> PixelFormat:
    """Chooses by the training files. Ordinary pictures may lie among deep ones."""
    deep = facts[~np.isin(facts["type"], (b"", b"uint8"))]
    types = np.unique(deep["type"]).astype(str).tolist() or ["uint8"]
    if len(types) > 1 and settings.pixel_type != "uint8":
        raise JaxclError(f"{settings.source} mixes samples of {listing(types)}: save them alike")
    low, high = (deep["range"].min(), deep["range"].max()) if len(deep) else (0, 255)
    bands = int(facts["bands"].max(initial=1))
    found = Survey(bands, types[0], float(low), float(high), len(deep) > 0 or bands not in (1, 3))
    return PixelFormat.choose(found, settings)


def split_of(
    read: Callable[[int], bytes],
    ids: np.ndarray,
    facts: decode.Facts,
    columns: Mapping[str, np.ndarray],
    pixels: PixelFormat,
) -> Split:
    digests = facts["digests"][:, 0 if pixels.is_rgb8 else 1]
    return Split(read, np.arange(len(ids)), ids, digests, facts["size"], columns, format=pixels)


def _by_group(split: Split) -> str:
    counts = {n: collections.Counter(v.tolist()).most_common() for n, v in split.columns.items()}
    return "".join(
        f"; by {name}: {listing(f'{value} {count}' for value, count in found)}"
        for name, found in counts.items()
    )


def _read_row(root: str, paths: Sequence[str], position: int) -> bytes:
    return _read(os.path.join(root, paths[position]))


def _read(path: str) -> bytes:
    with epath.Path(path).open("rb") if is_remote(path) else open(path, "rb") as file:
        return file.read()


def _check(
    root: str, split: str, paths: Sequence[str], settings: DataSettings
) -> tuple[decode.Facts, dict[str, str]]:
    """Gives each file's `decode.FACTS` (zeros if it is broken), and what is broken."""
    index = Index(settings, root, split, decode.FACTS)
    stored = index.read() or {"keys": np.array([]), "facts": np.array([])}
    known = dict(zip(stored["keys"].tolist(), stored["facts"], strict=True))
    keys = [b""] * len(paths)
    facts = np.zeros(len(paths), decode.FACTS)
    faults = {}

    def check_some(start: int) -> int:
        rows = range(start, min(start + _FILES_A_TASK, len(paths)))
        for row in rows:
            path = os.path.join(root, paths[row])
            try:
                key = os.fsencode(f"{paths[row]}:{signature(path)}")
                facts[row] = known[key] if key in known else decode.inspect(_read(path))
                keys[row] = key
            except Exception as error:  # Pillow's decoders raise many kinds.
                faults[paths[row]] = getattr(error, "strerror", None) or str(error)
        return len(rows)

    with progress(f"Checking {split}", len(paths)) as bar:
        for count in worker_pool(settings).map(check_some, range(0, len(paths), _FILES_A_TASK)):
            bar.update(count)
    if any(key and key not in known for key in keys):
        index.write({"keys": np.array(keys), "facts": facts})
    return facts, dict(sorted(faults.items()))
