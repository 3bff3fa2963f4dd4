#!/usr/bin/env python3
"""Takes a config to a TPU VM or pod. It needs Python 3.9 and gcloud, and nothing of jaxcl's.

launch/tpu.py run NAME CONFIG --zone ZONE --type v6e-16 --workdir gs://BUCKET/RUN --spot --watch
"""

from __future__ import annotations

import argparse
import signal
import sys

from tpu_launcher import lifecycle
from tpu_launcher.cloud import Cloud, runtime_for
from tpu_launcher.job import Job, LaunchError


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    texts = {
        "run": "create the TPU if need be, and start the job; takes --config.KEY=VALUE",
        "watch": "resume after pre-emption until the job ends, then delete the TPU",
        "status": "show the TPU's state and each worker's",
        "logs": "follow the log",
        "delete": "delete the TPU, if this launcher created it",
    }
    commands = {name: subparsers.add_parser(name, help=text) for name, text in texts.items()}
    for command in commands.values():
        command.add_argument("name", metavar="NAME", help="the TPU's name")
        command.add_argument("--dry-run", action="store_true", help="only print the commands")
    option = commands["run"].add_argument
    option("config", metavar="CONFIG", help="a shipped name, or a file on this machine")
    option("--workdir", required=True, metavar="gs://BUCKET/RUN")
    option("--zone", required=True)
    option("--type", required=True, help="such as v6e-16")
    option("--project", help="default: gcloud's")
    option("--runtime", help="default: the one for the type")
    option("--spot", action="store_true")
    option("--queued", action="store_true", help="wait in the queue for capacity")
    option("--stage", choices=("run", "pretrain", "sweep"), default="run", help="jaxcl's command")
    option(
        "--send", nargs="+", default=[], metavar="PATH", help="more files, put beside the config"
    )
    option("--watch", action="store_true", help="then do as `watch` does")
    for command in (commands["run"], commands["watch"]):
        command.add_argument("--keep", action="store_true", help="do not delete the TPU at the end")
        command.add_argument("--most-restarts", type=int, default=50, metavar="N")
        command.add_argument("--poll", type=float, default=30, metavar="SECONDS")
    commands["logs"].add_argument("--worker", default="all")

    overrides = [argument for argument in arguments if argument.startswith("--config.")]
    options = parser.parse_args([argument for argument in arguments if argument not in overrides])
    if overrides and options.command != "run":
        parser.error("only `run` takes --config.KEY=VALUE")
    options.overrides = overrides
    return options


def main(options: argparse.Namespace) -> None:
    if options.command == "run":
        options.runtime = options.runtime or runtime_for(options.type)
        job = Job.plan(options)
    else:
        job = Job.load(options.name)
    cloud = Cloud(job, dry_run=options.dry_run)
    try:
        if options.command == "run":
            lifecycle.run(cloud, options)
        elif options.command == "watch":
            lifecycle.watch(cloud, options)
        elif options.command == "status":
            lifecycle.show_status(cloud)
        elif options.command == "logs":
            cloud.ssh("tail -n 50 -F jaxcl/log", worker=options.worker)
        else:
            lifecycle.delete(cloud)
    finally:
        lifecycle.show_bill(cloud)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the bill is still shown.
    try:
        main(parse(sys.argv[1:]))
    except (LaunchError, OSError) as error:
        sys.exit(f"tpu.py: error: {error}")
    except KeyboardInterrupt:
        sys.exit("tpu.py: interrupted; a job that has started goes on")
