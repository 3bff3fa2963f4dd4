import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jaxcl
from jaxcl.storage.run_folder import RunFolder
from tests import bucket, gcloud, jobs

pytestmark = pytest.mark.processes
ROOT = Path(__file__).parents[1]
WORKDIR = "gs://bucket/it's a run"
TPU = ["--zone", "z", "--type", "v6e-8", "--poll", "0.2"]
PROGRAMS = {
    "gcloud": f'exec {sys.executable} -S {ROOT}/tests/gcloud.py "$@"',
    "hostname": 'echo "worker$WORKER"',
    # Installs the test's own program, once it has seen the files that a real install needs.
    "uv": """if [ "$1" = pip ]; then
      test -f code/launch/constraints.txt -a -f code/jaxcl/cli/parser.py || exit 1
      mkdir -p venv/bin && cp "$STAND_IN_CLOUD/program" venv/bin/jaxcl && chmod +x venv/bin/jaxcl
    fi""",
}


class StandIn:
    def __init__(self, root):
        self.root, self.home = root, root / "home"
        self.home.mkdir()
        (root / "bin").mkdir()
        for name, script in PROGRAMS.items():
            (root / "bin" / name).write_text(f"#!/bin/bash\n{script}\n")
            (root / "bin" / name).chmod(0o755)
        path = f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}"
        assert shutil.which("gcloud", path=path) == str(root / "bin" / "gcloud")
        self.environment = os.environ | {"PATH": path, "STAND_IN_CLOUD": str(root)}
        self.environment |= {"HOME": str(self.home), "XDG_STATE_HOME": str(self.home)}

    def program(self, script):
        (self.root / "program").write_text(f"#!/bin/bash\n{script}\n")

    def start(self, *arguments, **options):
        command = [sys.executable, "-S", ROOT / "launch" / "tpu.py", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=self.environment, cwd=self.home, **pipes, **options)

    def call(self, *arguments, code=0):
        return finish(self.start(*arguments), code)

    def calls(self, verb=None):
        lines = (self.root / "calls").read_text().splitlines()
        return [c for c in map(json.loads, lines) if c[0] == "compute" and verb in (None, c[3])]

    @property
    def tpus(self):
        return [path.name for path in self.root.glob("tpus/*")]

    def logs(self):
        return [p.read_text() for p in sorted(self.root.glob("bucket/it's a run/logs/*.log"))]


def finish(process, code):
    said = process.communicate(timeout=jobs.PATIENCE)[0]
    assert process.returncode == code, said
    return said


def until(condition, process):
    deadline = time.monotonic() + jobs.PATIENCE
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def cloud(tmp_path):
    yield StandIn(tmp_path)
    gcloud.signal_workers(tmp_path, "t", signal.SIGKILL)


def test_a_job_outlives_the_connection_gets_its_arguments_whole_and_is_billed_until_deleted(cloud):
    cloud.program('printf "[%s]" "$@"; cat "$2" part.py; touch ~/started; exec sleep 999')
    (cloud.home / "my config.py").write_text('# "part.py:Mine"')
    (cloud.home / "part.py").write_text("# a part")
    odd = """--config.description=it's "odd": $HOME `id`; & *"""
    command = ["run", "t", "my config.py", *TPU, "--workdir", WORKDIR, "--spot", odd]
    assert "STILL BEING BILLED" in cloud.call(*command)
    printed = cloud.call(*command, "--dry-run").splitlines()
    assert all(shlex.split(line)[1:] in cloud.calls() for line in printed) and len(printed) == 5

    assert cloud.call("status", "t").count("running") == 2
    log = (cloud.root / "tpus/t/worker1/jaxcl/log").read_text()
    arguments = ["run", "./my config.py", "--workdir", WORKDIR, odd, "--config.devices.require=tpu"]
    assert log == "".join(f"[{argument}]" for argument in arguments) + '# "part.py:Mine"# a part'
    with cloud.start("logs", "t", start_new_session=True) as follower:
        try:
            assert follower.stdout.read(len(log)) == log
        finally:
            os.killpg(follower.pid, signal.SIGKILL)
    assert "a job is running" in cloud.call(*command, code=1)
    assert "No TPU named t is left" in cloud.call("delete", "t")
    assert cloud.tpus == []


def test_a_dry_run_and_a_faulty_command_touch_nothing(cloud):
    command = ["run", "t", "quickstart", *TPU, "--workdir", WORKDIR]
    assert "queued-resources delete t --force" in cloud.call(
        *command, "--queued", "--watch", "--dry-run"
    )
    assert "must be gs://" in cloud.call(*command, "--workdir", "runs/a", code=1)
    assert "neither a shipped config" in cloud.call("run", "t", "quikstart", *command[3:], code=1)
    assert not (cloud.root / "calls").exists() and not list(cloud.home.iterdir())


def test_a_failed_program_is_not_restarted_and_its_logs_outlive_the_tpu(cloud):
    cloud.program(f'exec {sys.executable} -m jaxcl pretrain quickstart "${{@: -1}}"')
    said = cloud.call("run", "t", "quickstart", *TPU, "--workdir", WORKDIR, "--watch", code=1)
    assert "failed, and is not restarted" in said
    assert (len(cloud.calls("create")), cloud.tpus) == (1, [])
    assert ["JAX found only cpu" in log for log in cloud.logs()] == [True, True]


def test_a_bucket_that_the_tpu_cannot_use_stops_the_launch(cloud):
    said = cloud.call(
        "run", "t", "quickstart", *TPU, "--workdir", "gs://other/a", "--watch", code=1
    )
    assert "cannot write, read and delete in gs://other/a" in said
    assert cloud.tpus == []


@pytest.mark.parametrize("whose", ["ours, kept", "theirs"])
def test_only_what_the_launcher_created_and_was_not_told_to_keep_is_deleted(cloud, whose):
    cloud.program("echo done")
    if whose == "theirs":
        gcloud.create(cloud.root, "t", {"jaxcl-launch": "a colleague's"})
    keep = ["--keep"] * (whose != "theirs")
    said = cloud.call("run", "t", "quickstart", *TPU, "--workdir", WORKDIR, "--watch", *keep)
    assert "succeeded" in said and "STILL BEING BILLED" in said
    cloud.call("delete", "t", code=int(whose == "theirs"))
    assert cloud.tpus == ["t"] * (whose == "theirs")


@pytest.mark.parametrize(
    ("event", "creations"), [("preempted", 2), ("restarted", 1), ("deleted", 1)]
)
def test_watching_resumes_after_pre_emption_or_a_restart_but_not_a_deletion(
    cloud, event, creations
):
    cloud.program('[ -e "$STAND_IN_CLOUD/again" ] || { touch ~/started; exec sleep 999; }')
    watcher = cloud.start("run", "t", "quickstart", *TPU, "--workdir", WORKDIR, "--watch")
    until(lambda: len(list(cloud.root.glob("tpus/t/*/started"))) == 2, watcher)
    (cloud.root / "again").touch()
    if event == "preempted":
        gcloud.set_state(cloud.root, "t", "PREEMPTED")
    elif event == "restarted":
        gcloud.signal_workers(cloud.root, "t", signal.SIGKILL, worker=1)
    else:
        cloud.call("delete", "t")
    finish(watcher, int(event == "deleted"))
    assert (len(cloud.calls("create")), cloud.tpus) == (creations, [])


def test_a_queued_spot_pod_is_pre_empted_mid_run_and_finishes_on_a_new_one(cloud, tiny):
    settings = tiny | {"devices.count": None, "train.steps": 200, "checkpoint.every_steps": None}
    config = jaxcl.load_config({}, settings | {"log.every_steps": 1, "checkpoint.every_steps": 20})
    (cloud.home / "mine.json").write_text(json.dumps(config.as_json()))
    address = f"127.0.0.1:{jobs.free_port()}"
    joining = f"--coordinator {address} --hosts 2 --host $WORKER --config.devices.require=any"
    cloud.program(f'exec {sys.executable} -m jaxcl "$@" {joining}')
    run = RunFolder(cloud.root / "bucket" / "it's a run")
    with bucket.bucket(cloud.root / "bucket") as environment:
        cloud.environment |= environment | {
            "JAX_NUM_CPU_DEVICES": "2",
            "JAX_COORDINATOR_BIND_ADDRESS": address,
        }
        options = ["--workdir", WORKDIR, "--queued", "--spot", "--watch", "--stage", "pretrain"]
        watcher = cloud.start("run", "t", "mine.json", *TPU, "--poll", "2", *options)
        until((run.checkpoints / "20" / "commit_success.txt").exists, watcher)
        gcloud.signal_workers(cloud.root, "t", signal.SIGTERM, worker=1)
        until(lambda: sum("saved step" in log for log in cloud.logs()) == 2, watcher)
        gcloud.set_state(cloud.root, "t", "PREEMPTED")
        assert "Pre-empted: t is SUSPENDED" in finish(watcher, 0)
    assert (len(cloud.calls("create")), cloud.tpus) == (2, [])
    assert [row["step"] for row in run.read_metrics()] == list(range(1, 201))
    assert sum("resuming at step" in log for log in cloud.logs()) == 1
