"""Paths that may be local or remote, and writes that a crash cannot tear."""

import io
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import platformdirs
from etils import epath

from jaxcl.runtime.errors import JaxclError

# Otherwise etils reads buckets through TensorFlow, which would claim the accelerator. It looks at
# this once, when any path is first used.
os.environ.setdefault("EPATH_USE_TF", "0")
# Other hosts, and Orbax's own client, write to the bucket too, so no listing may be remembered.
fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)

type PathLike = str | os.PathLike[str]


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def as_path(path: PathLike) -> epath.Path:
    """Makes a local path absolute, and leaves a remote one as it is."""
    if is_remote(path):
        return epath.Path(path)
    return epath.Path(os.path.abspath(os.path.expanduser(path)))


def cache_home() -> Path:
    return Path(os.environ.get("JAXCL_CACHE") or platformdirs.user_cache_dir("jaxcl"))


def make_folder(path: epath.Path) -> None:
    if not is_remote(path):  # A bucket has none, and asking for one could create a bucket.
        path.mkdir(parents=True, exist_ok=True)


def copy_files(source: epath.Path, target: epath.Path) -> None:
    for path in source.iterdir():
        if path.is_dir():
            copy_files(path, target / path.name)
        else:
            write_bytes(target / path.name, path.read_bytes())


def write_bytes(path: epath.Path, content: bytes) -> None:
    """Leaves either the old file or the whole new one."""
    if is_remote(path):  # An object appears only when its upload is complete.
        path.write_bytes(content)
        return
    make_folder(path.parent)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: epath.Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def write_npz(path: epath.Path, arrays: Mapping[str, np.ndarray]) -> None:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    write_bytes(path, content.getvalue())


def loadable(path: epath.Path) -> epath.Path | io.BytesIO:
    """Gives what NumPy can load: a local path, or a remote file's content."""
    return io.BytesIO(path.read_bytes()) if is_remote(path) else path


def read_json(path: epath.Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise JaxclError(f"{path} is not valid JSON: {error}") from error
