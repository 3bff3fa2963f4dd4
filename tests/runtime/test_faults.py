import json
import multiprocessing
import shutil
import signal

import numpy as np
import pytest

import jaxcl
from jaxcl.pipeline import run as run_command
from jaxcl.storage import checkpoints
from jaxcl.storage.run_folder import RunFolder
from tests import jobs, samples, victims
from tests.jobs import Job, flags

pytestmark = pytest.mark.processes


def child(target, *arguments):
    """Starts a process that has imported everything already."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.victims", "grain", "tensorboardX"])
    process = context.Process(target=target, args=arguments)
    process.start()
    process.join(jobs.PATIENCE)
    return process.exitcode


def outcome(workdir):
    results = samples.untimed_results(workdir)
    rows = [(row["step"], row["loss"]) for row in RunFolder(workdir).read_metrics()]
    return (
        results,
        rows,
        {str(p.relative_to(workdir)): p.read_bytes() for p in workdir.rglob("*.npy")},
    )


def test_after_a_kill_at_any_of_24_moments_the_same_command_gives_the_unbroken_result(
    tiny, tmp_path, monkeypatch
):
    assert child(victims.run_until, tmp_path / "unbroken", tiny, None, 0) == 0
    assert child(victims.run_until, tmp_path / "timed", tiny, None, 0) == 0
    starts = json.loads((tmp_path / "timed.json").read_text())
    expected, rng, kills = outcome(tmp_path / "unbroken"), np.random.default_rng(0), 0
    monkeypatch.setattr(run_command, "write_report", lambda path: path)
    for trial in range(48):
        stage, workdir = list(victims.STAGES)[kills % 4], tmp_path / str(trial)
        delay = rng.random() * (starts[list(victims.STAGES)[kills % 4 + 1]] - starts[stage])
        kills += child(victims.run_until, workdir, tiny, stage, delay) == -signal.SIGKILL
        jaxcl.run({}, workdir, tiny)
        assert outcome(workdir) == expected, (stage, delay)
        if kills == 24:
            break
    assert kills == 24


def test_a_live_workdir_is_refused_and_a_dead_jobs_is_taken_over_from_anywhere(tiny, tmp_path):
    settings = tiny | {
        "train.steps": 10**6,
        "checkpoint.lease_seconds": 8,
        "checkpoint.keep": 10**4,
    }
    settings |= {"checkpoint.every_steps": 50, "log.every_steps": 50}
    command = ["pretrain", "quickstart", "--workdir", tmp_path / "run", *flags(settings)]
    moved = shutil.copytree(tiny["data.source"], tmp_path / "moved")
    elsewhere = {"MACHINE": "other", "JAXCL_CACHE": str(tmp_path / "empty")}
    folder = RunFolder(tmp_path / "run").checkpoints
    with Job(*command) as first:
        first.reaches(folder / "50")
        with pytest.raises(jaxcl.JaxclError, match=f"another job .process {first.process.pid} "):
            jaxcl.pretrain("quickstart", tmp_path / "run", settings)
        with Job(*command, environment=elsewhere) as second:
            second.ends_with(1, "another job")
    for environment, extra in (({}, []), (elsewhere, [f"--config.data.source={moved}"])):
        step = checkpoints.saved_steps(folder)[-1]
        with Job(*command, *extra, environment=environment) as job:
            job.reaches(folder / str(step + 50))
            assert f"resuming at step {step}" in job.output
            assert ("Waiting up to 8 s" in job.output) == bool(environment)
    steps = [row["step"] for row in RunFolder(tmp_path / "run").read_metrics()]
    assert steps == list(range(50, steps[-1] + 1, 50))


def test_a_disk_that_takes_no_more_is_an_error_and_the_last_checkpoint_stays(
    copy_of_run, tiny, finished
):
    for step in ("4", "6"):
        shutil.rmtree(copy_of_run / "checkpoints" / step)
    assert child(victims.pretrain_with_small_files, copy_of_run, tiny | {"checkpoint.keep": 1}) == 3
    assert checkpoints.saved_steps(RunFolder(copy_of_run).checkpoints) == [2]
    jaxcl.pretrain({}, copy_of_run, tiny)
    records = [
        checkpoints.read_record(RunFolder(run).checkpoints, 6) for run in (copy_of_run, finished)
    ]
    assert records[0]["weights_digest"] == records[1]["weights_digest"]
