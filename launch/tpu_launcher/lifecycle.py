"""Starts a job, keeps it going through pre-emption, and cleans up after it."""

from __future__ import annotations

import argparse
import contextlib
import sys
import time

from tpu_launcher.cloud import Cloud, CommandFailed
from tpu_launcher.job import LaunchError

# When one worker is pre-empted, the others fail before the TPU's state says why.
_POLLS_BEFORE_BLAME = 4
_CREATION_ATTEMPTS = 100


class Preempted(Exception):
    pass


def say(message: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {message}", file=sys.stderr, flush=True)


def run(cloud: Cloud, options: argparse.Namespace) -> None:
    if cloud.dry_run:
        for command in (cloud.machine, cloud.create, cloud.set_up, cloud.start):
            command()
        return watch(cloud, options) if options.watch else None
    if (machine := cloud.machine()) and machine.is_ready and "running" in cloud.workers():
        raise LaunchError(
            f"a job is running on {cloud.job.name}: `watch` it, or choose another name"
        )
    cloud.job.save()
    try:
        _bring_up(cloud, options.poll)
    except (LaunchError, Preempted) as error:
        if not options.watch:
            raise LaunchError(error) from None
        if isinstance(error, LaunchError):
            _finish(cloud, options.keep)
            raise
    return watch(cloud, options) if options.watch else None


def watch(cloud: Cloud, options: argparse.Namespace) -> None:
    if cloud.dry_run:
        cloud.workers()
        cloud.save_logs()
        if not options.keep:
            cloud.delete()
        return
    try:
        for restart in range(options.most_restarts + 1):
            try:
                if restart:
                    _bring_up_when_possible(cloud, options.poll)
                _await_success(cloud, options.poll)
                break
            except Preempted as error:
                say(f"Pre-empted: {error}")
        else:
            raise LaunchError(f"gave up after {options.most_restarts} restarts")
    except LaunchError:
        _finish(cloud, options.keep)
        raise
    say(f"The job succeeded: {cloud.job.workdir}")
    _finish(cloud, options.keep)


def _bring_up(cloud: Cloud, poll: float) -> None:
    machine, name = cloud.machine(), cloud.job.name
    if machine and machine.is_preempted:
        if not machine.is_ours:
            raise LaunchError(f"{name} is {machine.state}, and is not ours to delete and recreate")
        cloud.delete()
    if machine is None or machine.is_preempted:
        say(f"Creating {name}")
        cloud.create()
    while not _is_ready(cloud, is_new=True):
        time.sleep(poll)
    try:
        cloud.set_up()
        cloud.start()
    except LaunchError:
        _look_for_preemption(cloud, poll)
        raise
    say(f"Started on {name}")


def _bring_up_when_possible(cloud: Cloud, poll: float) -> None:
    """Just after a pre-emption, a zone often has no capacity."""
    for _ in range(_CREATION_ATTEMPTS):
        try:
            return _bring_up(cloud, poll)
        except CommandFailed as error:
            if cloud.machine():
                raise
            say(f"{error}; trying again")
            time.sleep(10 * poll)
    raise LaunchError(f"could not create {cloud.job.name} again")


def _is_ready(cloud: Cloud, *, is_new: bool = False) -> bool:
    machine, name = cloud.machine(), cloud.job.name
    if machine is None or machine.state in ("DELETING", "STOPPED", "UNKNOWN"):
        raise LaunchError(
            f"{name} is {machine.state if machine else 'gone'}, and not by pre-emption"
        )
    if is_new and machine.state == "FAILED":
        raise LaunchError(f"the request for {name} failed: check its type, runtime and quota")
    if machine.is_preempted:
        raise Preempted(f"{name} is {machine.state}")
    return machine.is_ready


def _look_for_preemption(cloud: Cloud, poll: float) -> None:
    for _ in range(_POLLS_BEFORE_BLAME):
        time.sleep(poll)
        with contextlib.suppress(CommandFailed):
            while not _is_ready(cloud):
                time.sleep(poll)


def _ask_workers(cloud: Cloud, poll: float) -> list[str]:
    """Waits out repairs and broken connections, which say nothing about the job."""
    while True:
        with contextlib.suppress(CommandFailed):
            if _is_ready(cloud) and (workers := cloud.workers()):
                return workers
        say(f"Waiting to reach {cloud.job.name}")
        time.sleep(poll)


def _await_success(cloud: Cloud, poll: float) -> None:
    while (workers := set(_ask_workers(cloud, poll))) != {"exited 0"}:
        if workers - {"running", "exited 0"}:
            _look_for_preemption(cloud, poll)
            if "absent" in (found := _ask_workers(cloud, poll)):
                raise Preempted("a worker has restarted")
            with contextlib.suppress(CommandFailed):
                cloud.ssh("tail -n 20 jaxcl/log")
            raise LaunchError(f"the job failed, and is not restarted: {', '.join(found)}")
        time.sleep(poll)


def _finish(cloud: Cloud, keep: bool) -> None:
    machine = cloud.machine()
    if machine and machine.is_ready:
        with contextlib.suppress(LaunchError):
            cloud.save_logs()
            say(f"Logs: {cloud.job.workdir}/logs")
    if not keep and (machine is None or machine.is_ours):
        delete(cloud)


def delete(cloud: Cloud) -> None:
    machine = cloud.machine()
    if machine and not machine.is_ours:
        raise LaunchError(f"this launcher did not create {cloud.job.name}, and will not delete it")
    if machine or cloud.dry_run:
        cloud.delete()
    if not cloud.dry_run:
        cloud.job.forget()


def show_status(cloud: Cloud) -> None:
    if machine := cloud.machine():
        print(f"{cloud.job.name}: {machine.state}")
    if cloud.dry_run or (machine and machine.is_ready):
        for worker in cloud.workers():
            print(f"  worker: {worker}")


def show_bill(cloud: Cloud) -> None:
    if cloud.dry_run:
        return None
    job, storage = cloud.job, f"Storage in {cloud.job.workdir} is billed until you remove it."
    try:
        machine = cloud.machine()
    except LaunchError:
        return say(f"Could not check {job.name} in {job.zone}: it may still be billed. {storage}")
    if machine is None:
        return say(f"No TPU named {job.name} is left to bill. {storage}")
    way = (
        f"`launch/tpu.py delete {job.name}` stops that"
        if machine.is_ours
        else "it is not ours to delete"
    )
    bill = "STILL BEING BILLED" if machine.is_ready else "billed whenever it runs"
    return say(
        f"{job.name} ({job.type}, {job.zone}) is {machine.state}, and {bill}; {way}. {storage}"
    )
