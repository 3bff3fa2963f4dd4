"""What to run and where, remembered on this machine between commands."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import re
import tarfile
import uuid
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
_CODE = ("pyproject.toml", "README.md", "LICENSE", "jaxcl", "configs", "launch")
_OWN_PART = re.compile(r"([\w./-]+\.py):\w")  # As in method.name = "mine.py:Mine".


class LaunchError(Exception):
    pass


def folder_of(name: str) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state) / "jaxcl" / "tpus" / name


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    zone: str
    project: str | None
    type: str
    runtime: str
    spot: bool
    queued: bool
    workdir: str
    arguments: list[str]  # jaxcl's.
    files: dict[str, str]  # The user's, by their place beside the config.
    token: str  # The label by which a TPU is known as ours.

    @classmethod
    def plan(cls, options: argparse.Namespace) -> Job:
        if not re.fullmatch(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", options.name):
            raise LaunchError("a TPU's name is lower-case letters, digits and hyphens")
        if not re.fullmatch(r"gs://[^/]+/.*[^/].*", options.workdir):
            raise LaunchError("--workdir must be gs://BUCKET/RUN: a TPU's disk is lost with it")
        config, files = _own_files(options)
        workdir, token = options.workdir.rstrip("/"), uuid.uuid4().hex
        if (folder_of(options.name) / "job.json").exists():
            earlier = cls.load(options.name)
            if any(
                getattr(earlier, key) != getattr(options, key)
                for key in ("zone", "project", "queued")
            ):
                raise LaunchError(
                    f"{options.name} was launched with another --zone, --project or --queued: "
                    "`delete` it first, or choose another name"
                )
            token = earlier.token
        arguments = [options.stage, config, "--workdir", workdir, *options.overrides]
        keys = ("name", "zone", "project", "type", "runtime", "spot", "queued")
        machine = {key: getattr(options, key) for key in keys}
        arguments.append("--config.devices.require=tpu")
        return cls(**machine, workdir=workdir, arguments=arguments, files=files, token=token)

    @classmethod
    def load(cls, name: str) -> Job:
        if not (folder_of(name) / "job.json").exists():
            raise LaunchError(f"this machine has launched nothing named {name}")
        return cls(**json.loads((folder_of(name) / "job.json").read_text()))

    @property
    def bundle(self) -> Path:
        return folder_of(self.name) / "jaxcl.tar.gz"

    def save(self) -> None:
        """Freezes the code and the config, so that every restart runs the same."""

        def without_clutter(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
            name = Path(entry.name).name
            return None if name == "__pycache__" or name.startswith(".") else entry

        self.bundle.parent.mkdir(parents=True, exist_ok=True)
        places = {f"code/{name}": CHECKOUT / name for name in _CODE}
        places |= {f"job/{place}": Path(path) for place, path in self.files.items()}
        with tarfile.open(self.bundle, "w:gz", dereference=True) as archive:
            for place, path in places.items():
                archive.add(path, place, filter=without_clutter)
        (self.bundle.parent / "job.json").write_text(json.dumps(dataclasses.asdict(self), indent=2))

    def forget(self) -> None:
        for path in (self.bundle, self.bundle.parent / "job.json"):
            path.unlink(missing_ok=True)


def _own_files(options: argparse.Namespace) -> tuple[str, dict[str, str]]:
    config, files = Path(options.config), {Path(path).name: Path(path) for path in options.send}
    is_file = config.suffix in (".py", ".json")
    if is_file:
        files[config.name] = config
    elif not (CHECKOUT / "configs" / f"{options.config}.py").exists():
        raise LaunchError(f"{options.config} is neither a shipped config nor a .py or .json file")
    for path in files.values():
        if not path.exists():
            raise LaunchError(f"there is no file {path}")
    texts = {config.parent: config.read_text() if is_file else ""}
    texts[Path()] = " ".join([texts.get(Path(), ""), *options.overrides])
    for folder, text in texts.items():
        for part in (part for part in _OWN_PART.findall(text) if (folder / part).exists()):
            if Path(part).is_absolute() or ".." in Path(part).parts:
                raise LaunchError(f"{part} would not be found on the TPU: put it beside the config")
            files[part] = folder / part
    name = f"./{config.name}" if is_file else options.config
    return name, {place: str(path.resolve()) for place, path in files.items()}
