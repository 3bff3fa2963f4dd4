"""Versions of what jaxcl stores."""

from collections.abc import Mapping
from typing import Any

from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.files import PathLike

VERSIONS = {"run": 1, "checkpoint": 1, "features": 1, "results": 1}


def stamp(kind: str, record: Mapping[str, Any]) -> dict[str, Any]:
    return {"format_version": VERSIONS[kind], **record}


def check_version(kind: str, record: Mapping[str, Any], path: PathLike) -> None:
    version = record.get("format_version", 1)
    if version > VERSIONS[kind]:
        raise JaxclError(
            f"{path} has {kind} format {version}, and this jaxcl reads up to {VERSIONS[kind]}: "
            "upgrade jaxcl"
        )
