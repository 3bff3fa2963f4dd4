"""Every gcloud command."""

from __future__ import annotations

import json
import re
import shlex
import subprocess
from typing import NamedTuple

from tpu_launcher.job import Job, LaunchError

_LABEL = "jaxcl-launch"
_RUNTIMES = {
    "v6e": "v2-alpha-tpuv6e",
    "v5p": "v2-alpha-tpuv5",
    "v5litepod": "v2-alpha-tpuv5-lite",
    **dict.fromkeys(("v4", "v3", "v2"), "tpu-ubuntu2204-base"),
}
_WORKER = "bash jaxcl/code/launch/worker.sh"


def runtime_for(kind: str) -> str:
    if (family := kind.partition("-")[0]) not in _RUNTIMES:
        raise LaunchError(
            f"no runtime is known for {kind}: give --runtime, or one of {[*_RUNTIMES]}"
        )
    return _RUNTIMES[family]


class CommandFailed(LaunchError):
    pass


class Machine(NamedTuple):
    state: str
    is_ours: bool

    @property
    def is_ready(self) -> bool:
        return self.state in ("READY", "ACTIVE")

    @property
    def is_preempted(self) -> bool:
        return self.state in ("PREEMPTED", "TERMINATED", "SUSPENDED", "FAILED")


class Cloud:
    def __init__(self, job: Job, *, dry_run: bool) -> None:
        self.job, self.dry_run = job, dry_run
        self._kind = "queued-resources" if job.queued else "tpu-vm"

    def machine(self) -> Machine | None:
        """Lists, since `describe` fails alike for a missing TPU and a broken connection."""
        listed = self._tpus(self._kind, "list", "--format=json", capture=True)
        for found in json.loads(listed or "[]"):
            if found["name"].rpartition("/")[2] == self.job.name:
                node = found["tpu"]["nodeSpec"][0]["node"] if self.job.queued else found
                state = found["state"]["state"] if self.job.queued else found["state"]
                return Machine(state, node.get("labels", {}).get(_LABEL) == self.job.token)
        return None

    def create(self) -> None:
        job = self.job
        options = [f"--accelerator-type={job.type}", f"--labels={_LABEL}={job.token}"]
        if job.queued:
            options += [f"--node-id={job.name}", f"--runtime-version={job.runtime}"]
        else:
            options += [f"--version={job.runtime}"]
        if job.spot:
            options += ["--spot"]
        self._tpus(self._kind, "create", job.name, *options)

    def delete(self) -> None:
        options = ["--force"] if self.job.queued else []
        self._tpus(self._kind, "delete", self.job.name, *options)

    def set_up(self) -> None:
        self._tpus("tpu-vm", "scp", str(self.job.bundle), f"{self.job.name}:", "--worker=all")
        unpack = (
            "rm -rf jaxcl/code jaxcl/job && mkdir -p jaxcl/job && tar -xzf jaxcl.tar.gz -C jaxcl"
        )
        self.ssh(f"{unpack} && {_WORKER} install {shlex.quote(self.job.workdir)}")

    def start(self) -> None:
        self.ssh(f"{_WORKER} start {shlex.join([self.job.workdir, *self.job.arguments])}")

    def save_logs(self) -> None:
        self.ssh(f"{_WORKER} save-log {shlex.quote(self.job.workdir)}")

    def workers(self) -> list[str]:
        """Gives each worker's `running`, `exited CODE`, or `absent` if it is new or restarted."""
        said = self.ssh(
            f"{_WORKER} status 2>/dev/null || echo 'jaxcl-worker: absent'", capture=True
        )
        return re.findall(r"jaxcl-worker: ([\w ]+)", said)

    def ssh(self, command: str, *, worker: str = "all", capture: bool = False) -> str:
        options = (f"--worker={worker}", f"--command={command}")
        return self._tpus("tpu-vm", "ssh", self.job.name, *options, capture=capture)

    def _tpus(self, *arguments: str, capture: bool = False) -> str:
        place = [f"--zone={self.job.zone}"]
        if self.job.project:
            place += [f"--project={self.job.project}"]
        command = ["gcloud", "compute", "tpus", *arguments, *place, "--quiet"]
        if self.dry_run:
            print(shlex.join(command))
            return ""
        done = subprocess.run(command, capture_output=capture, text=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            cause = (done.stderr or "").strip() or "see its message above"
            raise CommandFailed(f"`{shlex.join(command[:5])}` failed: {cause}")
        return done.stdout or ""
