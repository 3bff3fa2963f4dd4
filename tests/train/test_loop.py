import json
import shutil

import jax
import numpy as np
import pytest

import jaxcl
from jaxcl import JaxclError
from jaxcl.data.order import Order
from jaxcl.storage import checkpoints
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train import loop
from tests import samples


def final_weights(workdir):
    return checkpoints.read_record(RunFolder(workdir).checkpoints, 6)["weights_digest"]


def losses(workdir):
    return [(row["step"], row["loss"]) for row in RunFolder(workdir).read_metrics()]


def rewind(workdir, step):
    """Leaves the run as a crash just after logging a later step would."""
    for later in checkpoints.saved_steps(RunFolder(workdir).checkpoints):
        if later > step:
            shutil.rmtree(workdir / "checkpoints" / str(later))
    with (workdir / "metrics.jsonl").open("a") as file:
        file.write('{"step": 8, "lo')


def tamper(monkeypatch, change):
    """Lets `change(step, state)` alter the state before each step."""
    build_step = loop.build_step

    def build(*arguments):
        step = build_step(*arguments)
        return lambda state, *rest: step(change(int(state.progress.step), state), *rest)

    monkeypatch.setattr(loop, "build_step", build)


def test_each_epoch_is_a_new_permutation_that_depends_only_on_seed_and_step():
    order = Order(np.arange(100, 110), 3, seed=1)
    first, second = order.batches(0, 6).reshape(2, 9)
    assert len(set(first)) == len(set(second)) == 9
    assert first.tolist() != second.tolist()
    assert Order(np.arange(100, 110), 3, seed=1).batches(4, 1).tolist() == [second[3:6].tolist()]
    assert Order(np.arange(100, 110), 3, seed=2).batches(0, 3).ravel().tolist() != first.tolist()


@pytest.mark.parametrize("placement", ["device", "stream"])
def test_resuming_mid_epoch_ends_bit_for_bit_where_an_unbroken_run_does(
    tmp_path, tiny, finished, monkeypatch, placement
):
    def interrupt(step, state):
        if step == 5:
            raise KeyboardInterrupt
        return state

    tiny = tiny | {"data.placement": placement}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        tamper(patch, interrupt)
        jaxcl.pretrain({}, tmp_path, tiny)
    assert checkpoints.saved_steps(RunFolder(tmp_path).checkpoints) == [2, 4]
    jaxcl.pretrain({}, tmp_path, tiny)
    assert final_weights(tmp_path) == final_weights(finished)
    assert losses(tmp_path) == losses(finished)


def test_resuming_with_moved_data_and_other_logging_repeats_no_row(
    copy_of_run, tiny, finished, tmp_path
):
    rewind(copy_of_run, 2)
    moved = shutil.copytree(tiny["data.source"], tmp_path / "moved")
    jaxcl.pretrain({}, copy_of_run, tiny | {"data.source": str(moved), "log.every_steps": 1})
    assert final_weights(copy_of_run) == final_weights(finished)
    assert [step for step, _ in losses(copy_of_run)] == [2, 3, 4, 5, 6]


@pytest.mark.parametrize("count", [1, 2])
def test_a_checkpoint_of_4_devices_resumes_on_fewer(tmp_path, tiny, finished, count):
    jaxcl.pretrain({}, tmp_path, tiny | {"devices.count": 4, "data.placement": "stream"})
    rewind(tmp_path, 2)
    jaxcl.pretrain({}, tmp_path, tiny | {"devices.count": count})
    np.testing.assert_allclose(losses(tmp_path), losses(finished), rtol=1e-3)


@pytest.mark.parametrize(("part", "message"), [("params", "loss"), ("batch_stats", "state")])
def test_a_nan_stops_the_run_and_spares_the_checkpoints(tmp_path, tiny, monkeypatch, part, message):
    def poison(step, state):
        values = jax.tree.map(
            lambda x: x * (np.nan if step == 3 else 1), getattr(state.weights, part)
        )
        return state._replace(weights=state.weights._replace(**{part: values}))

    tamper(monkeypatch, poison)
    with pytest.raises(JaxclError, match=f"the {message} is not finite at step 4"):
        jaxcl.pretrain({}, tmp_path, tiny | {"checkpoint.keep": 1})
    assert checkpoints.saved_steps(RunFolder(tmp_path).checkpoints) == [2]


def test_float16_training_survives_its_overflows(tmp_path, tiny):
    jaxcl.pretrain({}, tmp_path, tiny | {"train.precision": "float16", "train.steps": 12})
    rows = RunFolder(tmp_path).read_metrics()
    assert rows[0]["skipped"] > 0
    assert rows[-1]["skipped"] < 1
    assert rows[-1]["loss_scale"] < rows[0]["loss_scale"]


def test_the_host_waits_only_at_log_points(tmp_path, tiny, monkeypatch):
    waits, wait_for = [], loop._wait_for
    monkeypatch.setattr(loop, "_wait_for", lambda p, step: waits.append(step) or wait_for(p, step))
    jaxcl.pretrain({}, tmp_path, tiny | {"log.every_steps": 4, "checkpoint.every_steps": None})
    assert waits == [4, 6]


def test_saves_by_time_the_monitor_the_trace_and_tensorboard(tmp_path, tiny, finished):
    watched = {
        "checkpoint.every_steps": None,
        "checkpoint.every_minutes": 1e-9,
        "checkpoint.keep": 2,
        "log.knn_every_epochs": 1,
        "log.profile_steps": 2,
    }
    jaxcl.pretrain({}, tmp_path, tiny | watched)
    folder = RunFolder(tmp_path)
    assert checkpoints.saved_steps(folder.checkpoints) == [4, 6]
    assert {r["step"]: r["knn_top1"] for r in folder.read_metrics() if "knn_top1" in r} == {
        4: 1,
        6: 1,
    }
    assert list(tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb"))
    assert b"images_per_second" in next(tmp_path.glob("tensorboard/events*")).read_bytes()
    assert final_weights(tmp_path) == final_weights(finished)


@pytest.mark.parametrize("change", [{"seed": 1}, {"method.temperature": 0.5}, {"views.b.hue": 0}])
def test_a_workdir_with_another_experiment_is_refused_untouched(copy_of_run, tiny, change):
    before = samples.snapshot(copy_of_run)
    with pytest.raises(JaxclError, match=f"different experiment.*{next(iter(change))} was"):
        jaxcl.run({}, copy_of_run, tiny | change)
    assert samples.snapshot(copy_of_run) == before


def test_one_changed_pixel_is_other_data(copy_of_run, tiny, tmp_path):
    changed = samples.write_arrays(tmp_path / "changed")
    arrays = dict(np.load(changed / "train.npz"))
    arrays["image"][37, 2, 3, 1] ^= 1
    np.savez(changed / "train.npz", **arrays)
    with pytest.raises(JaxclError, match="other data"):
        jaxcl.pretrain({}, copy_of_run, tiny | {"data.source": str(changed)})


def test_someone_elses_files_are_never_overwritten(tmp_path, tiny):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(JaxclError, match="not a jaxcl run"):
        jaxcl.pretrain({}, tmp_path, tiny)
    assert samples.snapshot(tmp_path) == {"config.json": b"mine"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train.batch_size": 18, "devices.count": 4}, "among 4 devices: try 20"),
        ({"train.batch_size": 64}, "60 training examples: set it to 60 or less"),
        ({"probe.label": "halfs"}, "did you mean 'half'"),
        ({"data.classes": "red", "method.name": "supcon"}, "needs labels"),
    ],
)
def test_an_impossible_run_is_refused_before_anything_is_written(tmp_path, tiny, change, message):
    with pytest.raises(JaxclError, match=message):
        jaxcl.run({}, tmp_path / "run", tiny | change)
    assert not (tmp_path / "run").exists()


def test_methods_with_labels_never_train_on_validation_rows(tmp_path, tiny, monkeypatch):
    seen, batches = set(), Order.batches

    def watch(*arguments):
        seen.update(batches(*arguments).ravel().tolist())
        return batches(*arguments)

    monkeypatch.setattr(Order, "batches", watch)
    jaxcl.pretrain({}, tmp_path, tiny | {"method.name": "cross_entropy", "train.steps": 30})
    held = np.load(jaxcl.extract(tmp_path) / "train" / "for_validation.npy")
    assert seen == set(np.flatnonzero(~held))
    assert held.sum() == 6
    assert losses(tmp_path)[-1][1] < losses(tmp_path)[0][1]


def test_metrics_have_the_documented_rows(finished):
    rows = [json.loads(line) for line in (finished / "metrics.jsonl").read_text().splitlines()]
    assert [(row["step"], round(row["epoch"], 2)) for row in rows] == [(2, 0.67), (4, 1.33), (6, 2)]
    assert all(row["images_per_second"] > 0 and row["loss"] > 0 for row in rows)
