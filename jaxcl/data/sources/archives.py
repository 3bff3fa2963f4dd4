"""A zip file as a source: it is unpacked once into the cache, and read as a folder."""

import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from etils import epath

from jaxcl.data.sources.folders import is_clutter
from jaxcl.data.sources.index import signature
from jaxcl.data.splits import usual_role
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.logs import logger
from jaxcl.storage.digests import digest
from jaxcl.storage.files import cache_home


def unpacked(path: epath.Path) -> epath.Path:
    root = cache_home() / "unpacked" / digest(str(path), signature(str(path)))
    if not root.exists():
        logger.info(f"Unpacking {path} into {root}")
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            _extract(path, Path(scratch) / "files")
            if not root.exists():  # Another process may have been quicker.
                (Path(scratch) / "files").rename(root)
    # Zipping a folder wraps everything in it.
    inside = [entry for entry in root.iterdir() if not is_clutter(entry.name)]
    is_wrapped = len(inside) == 1 and inside[0].is_dir() and not usual_role(inside[0].name)
    return epath.Path(inside[0] if is_wrapped else root)


def _extract(path: epath.Path, target: Path) -> None:
    target.mkdir()
    try:
        with path.open("rb") as file, zipfile.ZipFile(file, metadata_encoding="utf-8") as archive:
            needed = sum(entry.file_size for entry in archive.infolist())
            if needed > shutil.disk_usage(target).free:
                raise JaxclError(f"{path} does not fit in {target.parents[1]}: set JAXCL_CACHE")
            archive.extractall(target)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, UnicodeDecodeError) as error:
        raise JaxclError(f"cannot unpack {path} ({error}): unpack it yourself") from error
