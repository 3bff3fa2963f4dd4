"""Finds a part by its name in a table, or a user's own as `module:name` or `file.py:name`."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from jaxcl.runtime.errors import JaxclError, unknown


def find_part[Part](kind: str, name: str, table: Mapping[str, Part]) -> Part:
    if name in table:
        return table[name]
    location, _, attribute = name.rpartition(":")
    if not location:
        if table:
            raise unknown(kind, name, table)
        raise JaxclError(f"{kind} cannot be {name!r}: give file.py:name or module:name")
    try:
        module = (
            _import_once(Path(location).resolve())
            if location.endswith(".py")
            else importlib.import_module(location)
        )
    except (ModuleNotFoundError, FileNotFoundError) as error:
        raise JaxclError(f"cannot load {kind} {name!r}: {error}") from error
    if not hasattr(module, attribute):
        raise unknown(f"name in {location}", attribute, [n for n in vars(module) if n[0] != "_"])
    return getattr(module, attribute)


def import_file(path: Path) -> ModuleType:
    """Runs a Python file as a module."""
    spec = importlib.util.spec_from_file_location(f"jaxcl_user_{path.stem}", path)
    if spec is None or spec.loader is None:
        raise JaxclError(f"{path} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Cached bytecode would miss an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


_import_once = functools.cache(import_file)
