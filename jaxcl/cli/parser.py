"""The commands and their options. Nothing heavy is imported, so help is instant."""

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any

from jaxcl.cli import commands
from jaxcl.runtime.errors import JaxclError

_OVERRIDE = "--config."
_CONFIG_HELP = "a shipped config's name, or a file with get_config()"


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    overrides, rest = {}, []
    for argument in arguments:
        key, has_value, value = argument.removeprefix(_OVERRIDE).partition("=")
        if re.fullmatch(r"--\w+\.[\w.]+", key):
            raise JaxclError(f"to change a setting, write {_OVERRIDE}{argument[2:]}")
        if not argument.startswith(_OVERRIDE):
            rest.append(argument)
        elif has_value:
            overrides[key] = value
        else:
            raise JaxclError(f"{argument} has no value: write {argument}=VALUE")
    options = _make_parser().parse_args(rest)
    if overrides and not options.takes_overrides:
        raise JaxclError(f"this command takes no {_OVERRIDE}KEY=VALUE")
    options.overrides = overrides
    return options


def _part(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise argparse.ArgumentTypeError("write it as I/N, such as 0/4")
    return int(match[1]), int(match[2])


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jaxcl", description="Contrastive representation learning in JAX and Flax."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        command: Callable[[argparse.Namespace], None], text: str, sets: str | None = "any setting"
    ) -> argparse.ArgumentParser:
        epilog = sets and f"{_OVERRIDE}KEY=VALUE changes {sets}."
        added = subparsers.add_parser(command.__name__, help=text, description=text, epilog=epilog)
        added.set_defaults(command=command, takes_overrides=sets is not None)
        return added

    run = add(commands.run, "pretrain, extract, probe and report; the same command resumes")
    pretrain = add(commands.pretrain, "train an encoder; the same command resumes")
    sweep = add(commands.sweep, "run a grid of settings × seeds; the same command resumes")
    for training in (run, pretrain, sweep):
        training.add_argument("config", metavar="CONFIG", help=_CONFIG_HELP)
        training.add_argument("--workdir", metavar="DIR", help="default: runs/CONFIG")

    sweep.add_argument(
        "--part",
        type=_part,
        default=(0, 1),
        metavar="I/N",
        help="take every Nth run, from the Ith on (counting from 0)",
    )

    estimate = add(commands.estimate, "model a step's memory and time, with no GPU and no data")
    estimate.add_argument("config", metavar="CONFIG", help=_CONFIG_HELP)
    cards = "h100, h200, a100 (40 GB) or t4; h100x8 means eight; default: h100"
    estimate.add_argument("--on", metavar="CARDS", default="h100", help=cards)
    estimate.add_argument(
        "--largest-batch", action="store_true", help="search for it, with a few more compilations"
    )
    estimate.add_argument("--hlo", metavar="FILE", help="keep the compiled program, as text")

    extract = add(
        commands.extract,
        "write a checkpoint's features from before and after the head",
        "a setting under data, features or devices",
    )
    export = add(commands.export, "write the encoder as files that need no jaxcl", None)
    for command in (extract, export):
        command.add_argument("folder", metavar="DIR", help="a run")
        command.add_argument("--step", type=int, metavar="N", help="default: the newest checkpoint")
    export.add_argument("--out", metavar="FILE.safetensors", required=True)
    export.add_argument("--overwrite", action="store_true", help="replace other files of that name")
    extract.add_argument("--data", metavar="SOURCE", help="default: the data pretrained on")
    extract.add_argument("--out", metavar="FEATURES", help="default: a folder in DIR")

    probe = add(commands.probe, "score each layer's features", "tasks, or a setting under probe")
    for reading in (probe, add(commands.report, "write report.html", None)):
        reading.add_argument("folder", metavar="DIR_OR_FEATURES", help="a run or a feature folder")
    for command in (run, pretrain, sweep, extract, probe):
        _host_options(command)

    _audit_options(add(commands.audit, "find which groups an encoder folds into which", None))

    theory = add(commands.theory, "check the papers' theory against training", None)
    theory.add_argument(
        "--workdir", metavar="DIR", default="runs/theory", help="default: runs/theory"
    )
    theory.add_argument("--seed", type=int, default=0)

    configs = add(commands.configs, "list the shipped configs, or show every setting of one")
    configs.add_argument("config", metavar="CONFIG", nargs="?", help=_CONFIG_HELP)
    return parser


def _audit_options(audit: argparse.ArgumentParser) -> None:
    option = audit.add_argument
    stored = "a run, a feature folder, or an .npy or .npz file; with --balanced, one for each seed"
    option("embeddings", metavar="EMBEDDINGS", nargs="+", help=stored)
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    option(
        "--balanced", metavar="EMBEDDINGS", **many, help="from encoders trained on balanced data"
    )
    option("--labels", metavar="FILE", help="a table, or an .npy or .npz file; joined on `id`")
    option("--label", metavar="COLUMN", help="the classes; default: label")
    option("--groups", metavar="COLUMN", **many, help="columns, or .npy files, that divide classes")
    option("--rare", metavar="GROUP", **many, help="what was rare: CLASS or COLUMN=VALUE")
    option("--rare-share", metavar="SHARE", help="how much of it was kept; default: 0.01")
    option("--layers", metavar="LAYER", **many, help="default: all")
    option("--split", help="of a feature folder; default: the one that probes are scored on")
    option("--min-cell", metavar="N", help="smaller cells are listed and left out; default: 10")
    option("--no-allocation", dest="allocation", action="store_false", help="fit no probes")
    option("--penalty", help="of the probes; default: 0.0001")
    option("--seed", help="for the folds and samples; default: 0")
    option("--out", metavar="DIR", default="runs/audit", help="default: runs/audit")


def _host_options(command: argparse.ArgumentParser) -> None:
    text = "A TPU pod and Slurm need none of these."
    option = command.add_argument_group("several hosts", text).add_argument
    option("--coordinator", metavar="ADDRESS:PORT", help="of host 0")
    option("--hosts", type=int, metavar="N", help="1 keeps this process alone, even under Slurm")
    option("--host", type=int, metavar="I", help="from 0 to N - 1")
    option(
        "--host-timeout", type=int, default=60, metavar="SECONDS", help="of silence; default: 60"
    )
