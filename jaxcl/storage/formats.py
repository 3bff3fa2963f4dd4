"""Versions of what jaxcl stores."""

from collections.abc import Mapping
from typing import Any

from etils import epath

from jaxcl.runtime.errors import JaxclError
from jaxcl.storage.files import PathLike, read_json
from jaxcl.storage.migrations import FROM_VERSION_1

VERSIONS = dict.fromkeys(("features", "results", "sweep", "theory", "audit"), 1)
VERSIONS |= dict.fromkeys(("run", "checkpoint", "export"), 2)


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
    return FROM_VERSION_1[kind](record) if version < VERSIONS[kind] else record
