"""Runs that are killed, or starved of disk, in a process of their own."""

import json
import os
import resource
import signal
import sys
import threading
import time

import jaxcl
from jaxcl.pipeline import run as run_command
from jaxcl.storage.checkpoints import CheckpointWriter
from jaxcl.train.recorder import Recorder

STAGES = {  # The call with which each starts. It lasts until the next; saves go on amid training.
    "training": (Recorder, "__init__"),
    "saving": (CheckpointWriter, "save"),
    "extraction": (run_command, "embed_dataset"),
    "probing": (run_command, "write_results"),
    "report": (run_command, "write_report"),
}


def run_until(workdir, settings, fatal_stage, delay):
    """Is killed `delay` seconds into `fatal_stage`. If it lives, notes when each stage started."""
    starts, run_command.write_report = {}, lambda path: path

    def watched(stage, call):
        def begin(*arguments):
            if stage == fatal_stage and stage not in starts:
                timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
                timer.daemon = True
                timer.start()
            starts.setdefault(stage, time.monotonic())
            return call(*arguments)

        return begin

    for stage, (owner, name) in STAGES.items():
        setattr(owner, name, watched(stage, getattr(owner, name)))
    jaxcl.run({}, workdir, settings)
    workdir.with_suffix(".json").write_text(json.dumps(starts))
    os._exit(0)


def pretrain_with_small_files(workdir, settings):
    """Exits with 3 if the failure to save is reported as that."""
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
    try:
        jaxcl.pretrain({}, workdir, settings)
    except jaxcl.JaxclError as error:
        os._exit(3 if "could not save a checkpoint" in str(error) else 1)
