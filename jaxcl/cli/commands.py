"""What each command calls and prints."""

from argparse import Namespace
from pathlib import Path

import jaxcl
from jaxcl.report import tables


def run(options: Namespace) -> None:
    print(tables.summary(jaxcl.run(options.config, _workdir(options), options.overrides)))


def pretrain(options: Namespace) -> None:
    print(jaxcl.pretrain(options.config, _workdir(options), options.overrides))


def extract(options: Namespace) -> None:
    choices = {name: getattr(options, name) for name in ("step", "data", "out", "overrides")}
    print(jaxcl.extract(options.folder, **choices))


def probe(options: Namespace) -> None:
    print(tables.summary(jaxcl.probe(options.folder, options.overrides)))


def report(options: Namespace) -> None:
    print(jaxcl.write_report(options.folder))


def configs(options: Namespace) -> None:
    if options.config:
        print(jaxcl.load_config(options.config, options.overrides).model_dump_json(indent=2))
        return
    shipped = jaxcl.shipped_configs()
    for name, line in shipped.items():
        print(f"{name:{max(map(len, shipped))}}  {line}")


def _workdir(options: Namespace) -> str:
    return options.workdir or f"runs/{Path(options.config).stem}"
