"""From a config file and overrides to a checked `Experiment`."""

import importlib
import os
import pkgutil
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pydantic
from ml_collections import ConfigDict

from jaxcl.augment import ViewGroup, ViewGroups
from jaxcl.config.checks import check_experiment
from jaxcl.config.experiment import Experiment
from jaxcl.data.sources import is_path
from jaxcl.methods import METHODS, Method
from jaxcl.runtime.dotted import flatten, nest
from jaxcl.runtime.errors import JaxclError, listing, suggestion, unknown
from jaxcl.runtime.parts import find_part, import_file
from jaxcl.runtime.settings import Settings, read_list
from jaxcl.storage.files import PathLike, as_path, read_json
from jaxcl.train.config import PART_KEYS

type ConfigLike = PathLike | ConfigDict | Mapping[str, Any] | Experiment
type Overrides = Mapping[str, Any]
_SHIPPED = "jaxcl.configs"
_GRID = "sweep.grid."
_DEFEATED_BY = {"train.epochs": "train.steps", "seed": "sweep.seeds"}
_PARTS = (*PART_KEYS, "data.source")


def default_config() -> ConfigDict:
    """Gives every setting at its default, for a config file to change.

    A key under `views` applies to every group of views, unless that group sets it.
    """
    tree = Experiment().as_json()
    tree["views"] = tree["views"]["a"] | {"a": {}, "b": {}}
    tree["method"] = {"name": tree["method"]["name"]}  # Its other keys depend on the name.
    return ConfigDict(tree, type_safe=False, allow_dotted_keys=True)


def shipped_configs() -> dict[str, str]:
    """Gives the name and the first line of each config that comes with jaxcl."""
    modules = pkgutil.iter_modules(importlib.import_module(_SHIPPED).__path__)
    names = sorted(module.name for module in modules if not module.name.startswith("_"))
    docs = {name: importlib.import_module(f"{_SHIPPED}.{name}").__doc__ or "" for name in names}
    return {name: doc.partition("\n")[0] for name, doc in docs.items()}


def load_config(config: ConfigLike, overrides: Overrides | None = None) -> Experiment:
    """Reads and checks a config.

    Args:
      config: a shipped name, a Python file with `get_config()`, a run's config.json, or a config.
      overrides: new values by dotted key. Text is read as the setting's type.
    """
    settings = _merge(*read_tree(config), overrides or {})
    swept = [key for key in settings if key.startswith(_GRID)]
    grid = {key.removeprefix(_GRID): settings.pop(key) for key in swept}
    method = _method_class(settings.setdefault("method.name", Experiment().method.name))
    _check_keys(settings, method)
    tree = nest(settings | {"sweep.grid": grid})
    tree["method"] = validate(method, tree["method"], "method")
    experiment = validate(Experiment, tree)
    for key, value in flatten(experiment.as_json()).items():  # Pydantic takes True for 1.
        if isinstance(settings.get(key), bool) and not isinstance(value, bool):
            raise JaxclError(f"{key} cannot be {settings[key]}: give an integer or a number")
    check_experiment(experiment)
    return experiment


def _merge(tree: Mapping[str, Any], folder: Path, overrides: Overrides) -> dict[str, Any]:
    """Applies overrides, and drops the file's settings that would defeat or contradict them."""
    settings = flatten(tree)
    groups = _view_groups([*settings, *overrides])
    settings = _anchor_parts(_for_each_group(settings, groups), folder)
    changes = {key: _none_or(value) for key, value in overrides.items()}
    dropped = [_GRID + key for key in changes] + [_DEFEATED_BY.get(key) for key in changes]
    changes = _anchor_parts(_for_each_group(changes, groups), Path.cwd())
    old, new = settings.get("method.name"), changes.get("method.name")
    if old and new and os.path.basename(old) != os.path.basename(str(new)):
        foreign = _method_class(old).model_fields.keys() - _method_class(new).model_fields
        dropped += [f"method.{name}" for name in foreign]
    return {key: value for key, value in settings.items() if key not in dropped} | changes


def only_sections(overrides: Overrides | None, *sections: str) -> dict[str, Any]:
    """Refuses overrides that a later stage would ignore."""
    for key in overrides or {}:
        if key.partition(".")[0] not in sections:
            raise JaxclError(f"{key} cannot change at this stage: only {listing(sections)} can")
    return dict(overrides or {})


def with_absolute_paths(experiment: Experiment) -> Experiment:
    """Lets later stages find the data from any working folder."""
    data = experiment.data
    names = ["tfds_dir", "cache_dir", "index_dir"]
    names += [name for name in ("source", "digits") if is_path(getattr(data, name))]
    paths = {name: str(as_path(path)) for name in names if (path := getattr(data, name))}
    tasks = tuple(task.replace(data=_with_absolute_source(task.data)) for task in experiment.tasks)
    return experiment.replace(data=data.replace(**paths), tasks=tasks)


def _with_absolute_source(data: dict[str, Any] | None) -> dict[str, Any] | None:
    if data is None or "source" not in data or not is_path(str(data["source"])):
        return data
    return data | {"source": str(as_path(str(data["source"])))}


def read_tree(config: ConfigLike) -> tuple[dict[str, Any], Path]:
    """Gives the config as plain values, and the folder in which its own files are looked for."""
    if isinstance(config, Experiment):
        return config.as_json(), Path.cwd()
    if isinstance(config, ConfigDict | Mapping):
        return (config.to_dict() if isinstance(config, ConfigDict) else dict(config)), Path.cwd()
    path = Path(config)
    if path.suffix not in ("", ".py", ".json"):
        raise JaxclError(f"{config} is not a config: write a .py file with get_config(), or JSON")
    if not path.suffix:
        if str(config) not in (shipped := shipped_configs()):
            raise unknown("config", str(config), shipped)
        return read_tree(importlib.import_module(f"{_SHIPPED}.{config}").get_config())
    if not as_path(config).is_file():
        raise JaxclError(
            f"there is no config file {config}; `jaxcl configs` lists the shipped ones"
        )
    if path.suffix == ".json":
        tree, need = read_json(as_path(config)), "hold a JSON object"
    else:
        module = import_file(Path(as_path(config)))
        tree = module.get_config() if hasattr(module, "get_config") else None
        need = "define get_config(), which returns the config"
    if not isinstance(tree, ConfigDict | Mapping):
        raise JaxclError(f"{config} must {need}")
    return read_tree(tree)[0], path.parent


def validate[Section: Settings](
    kind: type[Section], values: Mapping[str, Any], *section: str
) -> Section:
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        key = ".".join([*section, *(str(part) for part in fault["loc"] if "[" not in str(part))])
        advice = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if fault["type"] == "extra_forbidden":
            raise JaxclError(f"unknown config key {key!r}: see docs/configs.md") from None
        if fault["type"] == "missing":
            raise JaxclError(f"{key} needs a value") from None
        raise JaxclError(f"{key} cannot be {fault['input']!r}: {advice}") from None


def _none_or(value: Any) -> Any:
    return None if isinstance(value, str) and value in ("None", "null") else value


def _view_groups(keys: Iterable[str]) -> set[str]:
    """A new group must give its size or count, so that a misspelt key cannot make one."""
    found = (re.fullmatch(r"views\.(\w+)\.(?:size|count)", key) for key in keys)
    groups = {"a", "b", *(match[1] for match in found if match)}
    for name in groups:
        if name in ViewGroup.model_fields or hasattr(ViewGroups, name):
            raise JaxclError(f"a group of views cannot be named {name!r}")
    return groups


def _for_each_group(settings: Mapping[str, Any], groups: Iterable[str]) -> dict[str, Any]:
    shared = {f"views.{name}": name for name in ViewGroup.model_fields}
    each = {f"views.{g}.{shared[k]}": settings[k] for k in settings if k in shared for g in groups}
    return each | {key: value for key, value in settings.items() if key not in shared}


def _anchor_parts(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Makes the file of each `file.py:name` absolute, looking in `folder` first."""

    def anchored(part: Any) -> Any:
        file, _, name = str(part).rpartition(":")
        if not file.endswith(".py"):
            return part
        return f"{as_path(folder / file if (folder / file).exists() else file)}:{name}"

    parts = {key: anchored(settings[key]) for key in _PARTS if key in settings}
    for key, value in settings.items():
        if re.fullmatch(r"views\.\w+\.extra", key) and isinstance(value, str | list | tuple):
            parts[key] = list(map(anchored, read_list(value)))
    return {**settings, **parts}


def _method_class(name: Any) -> type[Method]:
    method = find_part("method.name", str(name), METHODS)
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise JaxclError(f"method.name {name!r} must name a subclass of jaxcl.methods.Method")
    return method


def _check_keys(settings: Mapping[str, Any], method: type[Method]) -> None:
    known = [key for key in flatten(Experiment().as_json()) if not key.startswith("method.")]
    known += [f"method.{name}" for name in method.model_fields]
    known += [f"views.{g}.{key}" for g in _view_groups(settings) for key in ViewGroup.model_fields]
    for key in settings.keys() - known:
        section, _, name = key.rpartition(".")
        moved = [other for other in known if other.rpartition(".")[2] == name]
        near = [other for other in known if other.startswith((f"{section}.", f"{key}."))]
        moved = [other for other in moved if other.count(".") <= max(key.count("."), 1)]
        advice = f"did you mean {moved[0]!r}?" if moved else suggestion(key, near or known)
        raise JaxclError(f"unknown config key {key!r}: {advice}")
