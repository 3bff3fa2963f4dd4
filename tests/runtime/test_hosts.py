import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import jaxcl
from jaxcl.storage import checkpoints
from jaxcl.storage.run_folder import RunFolder
from tests import bucket, jobs, samples
from tests.jobs import Job, assert_same_run, flags, two_hosts

pytestmark = pytest.mark.processes
ENDLESS = {"train.steps": 10**6, "log.every_steps": 10**5, "checkpoint.every_steps": None}


@pytest.fixture
def config(tmp_path, tiny):
    settings = tiny | jobs.QUICK_LEASE | {"devices.count": None}
    (tmp_path / "config.json").write_text(json.dumps(jaxcl.load_config({}, settings).as_json()))
    return tmp_path / "config.json"


@pytest.mark.parametrize("placement", ["device", "stream"])
def test_two_hosts_give_the_losses_and_features_of_one(config, finished, tmp_path, placement):
    settings = {"data.placement": placement}
    if placement == "stream":
        tuning = {"kind": "fine_tune", "label_share": 1, "overrides": {"train.steps": 2}}
        settings |= {
            "tasks": [{"kind": "few_shot", "shots": [2]}, tuning],
            "log.knn_every_epochs": 1,
        }
    with two_hosts("run", config, "--workdir", tmp_path / "run", *flags(settings)) as (
        first,
        second,
    ):
        first.ends_with(0, "4 × cpu, on 2 hosts")
        second.ends_with(0)
        assert "Recommended" in first.output and "Recommended" not in second.output
    assert_same_run(tmp_path / "run", finished)
    assert len(list(tmp_path.glob("run/tensorboard/events*"))) == 1


def test_a_sweep_on_two_hosts_goes_on_after_a_failed_run(config, finished, tmp_path):
    grid = "--config.sweep.grid.train.batch_size=18,16"
    with two_hosts("sweep", config, "--workdir", tmp_path / "sweep", grid) as hosts:
        for host in hosts:
            host.ends_with(1, "1 runs failed")
    runs = json.loads((tmp_path / "sweep" / "sweep.json").read_text())["runs"]
    assert [run["status"] for run in runs] == ["failed", "finished"]


def test_sigterm_to_one_host_saves_both_at_one_step_that_one_device_resumes(config, tmp_path):
    command = ["pretrain", config, "--workdir", tmp_path / "run", *flags(ENDLESS)]
    with two_hosts(*command, "--config.log.every_steps=5") as hosts:
        wait_for_a_row(hosts[0], tmp_path / "run")
        hosts[1].process.terminate()
        hosts[0].ends_with(143)
        (step,) = checkpoints.saved_steps(RunFolder(tmp_path / "run").checkpoints)
        for host in hosts:
            host.ends_with(143, f"saved step {step};")
    with Job(*command, "--config.devices.count=1", "--config.checkpoint.every_steps=1") as job:
        job.reaches(tmp_path / "run" / "checkpoints" / str(step + 1))
        job.process.send_signal(signal.SIGINT)
        job.ends_with(130, f"resuming at step {step}")
        assert "saved step" in job.output


def wait_for_a_row(job, workdir):
    job.reaches(workdir / "metrics.jsonl")
    while not RunFolder(workdir).read_metrics():
        assert job.process.poll() is None, job.output


@pytest.mark.parametrize("victim", [0, 1])
def test_when_a_host_dies_the_other_exits_and_says_so(config, tmp_path, victim):
    settings = flags(ENDLESS | {"log.every_steps": 5})
    with two_hosts("pretrain", config, "--workdir", tmp_path / "run", *settings) as hosts:
        wait_for_a_row(hosts[0], tmp_path / "run")
        hosts[victim].process.kill()
        hosts[1 - victim].ends_with()
        said = hosts[1 - victim].output
        assert "This host or another has stopped" in said or "another task died" in said


def test_hosts_that_do_not_share_the_workdir_or_the_data_are_told(config, tmp_path):
    folders = [samples.write_arrays(tmp_path / name, seed=n) for n, name in enumerate("ab")]
    for extra, message in [
        ((), "not every host sees"),
        (["--config.data.source=."], "different data"),
    ]:
        with two_hosts("run", config, "--workdir", "run", *extra, folders=folders) as hosts:
            for host in hosts:
                host.ends_with(1, message)
    assert not list(tmp_path.rglob("checkpoints"))


def test_two_hosts_keep_data_and_workdir_in_a_bucket_and_another_machine_resumes(
    config, finished, source, tmp_path
):
    store = tmp_path / "bucket"
    shutil.copytree(source, store / "data")
    command = [
        "run",
        config,
        "--workdir",
        "gs://bucket/my run",
        "--config.data.source=gs://bucket/data",
    ]
    with bucket.bucket(store) as environment:
        with two_hosts(*command, "--config.checkpoint.keep=2", environment=environment) as hosts:
            for host in hosts:
                host.ends_with(0)
        run = store / "my run"
        assert_same_run(run, finished)
        assert sorted(
            path.parent.name for path in run.glob("checkpoints/*/commit_success.txt")
        ) == ["4", "6"]
        assert list(run.glob("tensorboard/events*"))

        (run / "checkpoints/6/weights/manifest.ocdbt").write_bytes(b"torn")
        shutil.rmtree(run / "features")
        elsewhere = environment | {"MACHINE": "other", "JAXCL_CACHE": str(tmp_path / "empty")}
        with Job(*command, environment=elsewhere) as job:
            job.ends_with(0, "resuming at step 4")
    assert_same_run(run, finished)
    assert list(run.glob("checkpoints/damaged-6-*/record"))


SRUN = """#!/usr/bin/env bash
export SLURM_JOB_ID=1 SLURM_STEP_NODELIST=127.0.0.1 SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2
while [[ $1 == --* ]]; do shift; done
SLURM_PROCID=1 SLURM_LOCALID=1 "$@" --config.devices.require=any &
SLURM_PROCID=0 SLURM_LOCALID=0 "$@" --config.devices.require=any && wait $!
"""


def test_the_slurm_script_starts_tasks_that_find_each_other(config, tmp_path):
    (tmp_path / "srun").write_text(SRUN)
    (tmp_path / "srun").chmod(0o755)
    port = jobs.free_port()
    environment = os.environ | {
        "PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath]),
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_COORDINATOR_PORT": str(port),
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
    }
    script = Path(__file__).parents[2] / "launch" / "slurm.sbatch"
    command = ["bash", script, "pretrain", config, "--workdir", tmp_path / "a run"]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=jobs.PATIENCE
    )
    assert done.returncode == 0 and "on 2 hosts" in done.stderr, done.stderr
    assert (tmp_path / "a run" / "checkpoints" / "6").exists()
