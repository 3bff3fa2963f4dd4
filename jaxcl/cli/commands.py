"""What each command calls and prints."""

from argparse import Namespace
from pathlib import Path

import jaxcl
from jaxcl.report.audit import tables as audit_tables
from jaxcl.report.estimate import estimate_summary
from jaxcl.report.run import tables as run_tables
from jaxcl.report.sweep import tables as sweep_tables
from jaxcl.report.tables import as_text
from jaxcl.report.theory.tables import theory_tables
from jaxcl.runtime.errors import EveryHostError


def run(options: Namespace) -> None:
    print(run_tables.summary(jaxcl.run(options.config, _workdir(options), options.overrides)))


def pretrain(options: Namespace) -> None:
    print(jaxcl.pretrain(options.config, _workdir(options), options.overrides))


def estimate(options: Namespace) -> None:
    choices = {name: getattr(options, name) for name in ("on", "largest_batch", "hlo", "overrides")}
    print(estimate_summary(jaxcl.estimate(options.config, **choices)))


def extract(options: Namespace) -> None:
    choices = {name: getattr(options, name) for name in ("step", "data", "out", "overrides")}
    print(jaxcl.extract(options.folder, **choices))


def export(options: Namespace) -> None:
    choices = {"step": options.step, "overwrite": options.overwrite}
    print(*jaxcl.export(options.folder, options.out, **choices), sep="\n")


def probe(options: Namespace) -> None:
    print(run_tables.summary(jaxcl.probe(options.folder, options.overrides)))


def report(options: Namespace) -> None:
    print(jaxcl.write_report(options.folder))


def sweep(options: Namespace) -> None:
    summary = jaxcl.sweep(options.config, _workdir(options), options.overrides, part=options.part)
    print(sweep_tables.sweep_summary(summary))
    if "audit" in summary:
        print(f"\n{audit_tables.audit_summary(summary['audit'])}")
    if failed := sum(run["status"] == "failed" for run in summary["runs"]):
        raise EveryHostError(f"{failed} runs failed; the same command tries them again")


def audit(options: Namespace) -> None:
    plumbing = ("command", "overrides", "takes_overrides")
    given = {k: v for k, v in vars(options).items() if k not in plumbing and v is not None}
    print(audit_tables.audit_summary(jaxcl.audit(**given)))


def theory(options: Namespace) -> None:
    results = jaxcl.check_theory(options.workdir, seed=options.seed)
    print(*map(as_text, theory_tables(results)), sep="\n\n")


def configs(options: Namespace) -> None:
    if options.config:
        print(jaxcl.load_config(options.config, options.overrides).model_dump_json(indent=2))
        return
    shipped = jaxcl.shipped_configs()
    for name, line in shipped.items():
        print(f"{name:{max(map(len, shipped))}}  {line}")


def _workdir(options: Namespace) -> str:
    return options.workdir or f"runs/{Path(options.config).stem}"
