"""Versions of what jaxcl stores."""

from collections.abc import Mapping
from typing import Any

from etils import epath

from jaxcl.runtime.errors import JaxclError
from jaxcl.storage.files import PathLike, read_json

VERSIONS = dict.fromkeys(
    ("run", "checkpoint", "features", "results", "sweep", "theory", "audit", "export"), 1
)


def stamp(kind: str, record: Mapping[str, Any]) -> dict[str, Any]:
    return {"format_version": VERSIONS[kind], **record}


def read(kind: str, path: epath.Path) -> dict[str, Any]:
    return check_version(kind, read_json(path), path)


def check_version(kind: str, record: dict[str, Any], path: PathLike) -> dict[str, Any]:
    version = record.get("format_version", 1)
    if version > VERSIONS[kind]:
        raise JaxclError(
            f"{path} has {kind} format {version}, and this jaxcl reads up to {VERSIONS[kind]}: "
            "upgrade jaxcl"
        )
    return record
