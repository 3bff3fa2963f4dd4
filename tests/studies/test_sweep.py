import copy
import csv
import json
import shutil

import numpy as np
import pytest
from scipy import stats

import jaxcl
from jaxcl import JaxclError
from jaxcl.cli import main
from jaxcl.pipeline import resources
from jaxcl.report.sweep.tables import sweep_summary
from jaxcl.runtime import devices
from jaxcl.studies.grid import list_runs
from jaxcl.studies.table import as_csv
from jaxcl.train import build_step
from tests import samples

FIGURE = {"where": {"method.temperature": 0.5}, "value": 0.77, "source": "=a paper"}
SWEEP = {
    "sweep.grid.method.temperature": "0.1,0.5",
    "sweep.seeds": "0,1,2",
    "sweep.published": [FIGURE],
    "tasks": "diagnostics",
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory, tiny, finished):
    """A finished sweep, with how often it loaded data and how many steps it compiled."""
    workdir, loads, load = tmp_path_factory.mktemp("sweep"), [], resources.load_dataset
    step = build_step(devices.make_mesh(devices.DeviceSettings(count=1)), "float32", 1)
    programs = step._cache_size()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resources, "load_dataset", lambda data: loads.append(1) or load(data))
        summary = jaxcl.sweep({}, workdir, tiny | SWEEP)
    return workdir, summary, len(loads), step._cache_size() - programs


def test_data_loads_once_and_seeds_and_numbers_compile_nothing_new(swept):
    assert swept[2:] == (1, 0)


def test_the_table_holds_means_and_t_intervals_over_seeds(swept):
    workdir, summary, *_ = swept
    runs = sorted(workdir.glob("runs/method.temperature=0.5/seed*/results.json"))
    scores = [json.loads(path.read_text())["tasks"]["diagnostics"]["scores"] for path in runs]
    values = [score["post"]["uniformity"]["value"] for score in scores]
    assert len(set(values)) == 3
    with (workdir / "sweep.csv").open(encoding="utf-8-sig") as file:
        rows = {
            (r["method.temperature"], r["layer"], r["measure"]): r for r in csv.DictReader(file)
        }
    row = rows["0.5", "post", "uniformity"]
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    np.testing.assert_allclose(
        [float(row[k]) for k in ("mean", "low", "high")], [np.mean(values), *interval]
    )
    assert [key for key, row in rows.items() if row["published"]] == [("0.5", "pre", "linear")]
    assert json.loads((workdir / "sweep.json").read_text()) == summary
    assert "77.0" in jaxcl.write_report(workdir).read_text()


def test_the_summary_names_the_best_variant_by_validation_accuracy(swept):
    summary = copy.deepcopy(swept[1])
    for row in summary["table"]:
        is_chosen = (row["variant"]["method.temperature"], row["layer"]) == (0.5, "post")
        row["mean"] = 0.9 if is_chosen == (row["measure"] == "validation") else 0.1
    assert "validation accuracy: temperature=0.5, post, at 90.0" in sweep_summary(summary)


def test_text_in_the_csv_is_no_formula(swept):
    assert ",'=a paper" in as_csv(swept[1])


def test_finished_runs_are_skipped_and_a_broken_one_is_resumed(swept, tiny, tmp_path):
    workdir = shutil.copytree(swept[0], tmp_path / "sweep")
    broken = workdir / "runs/method.temperature=0.1/seed1"
    for name in ("checkpoints/6", "features"):
        shutil.rmtree(broken / name)
    (broken / "results.json").unlink()
    others = samples.snapshot(workdir / "runs/method.temperature=0.5")
    tables = jaxcl.sweep({}, workdir, tiny | SWEEP)["table"], swept[1]["table"]
    assert all(a == b for a, b in zip(*tables, strict=True) if a["measure"] != "training minutes")
    assert samples.snapshot(workdir / "runs/method.temperature=0.5") == others
    with pytest.raises(JaxclError, match="different experiment"):
        jaxcl.sweep({}, workdir, tiny | SWEEP | {"train.steps": 8})


def test_parts_share_a_workdir_and_a_failed_run_stops_nothing(tiny, tmp_path, capsys):
    settings = tiny | {"sweep.grid.optimizer.learning_rate": "1e30,0.01,0.02"}
    command = [
        "sweep",
        "cifar10_small",
        "--workdir",
        str(tmp_path),
        "--config.views.crop_area=0.08,1",
    ]
    command += [f"--config.{key}={value}" for key, value in settings.items()]
    assert main([*command, "--part", "0/2"]) == 1
    assert "1 finished, 1 failed, 1 waiting" in capsys.readouterr().out
    assert main([*command, "--part", "1/2"]) == 1
    assert "2 finished, 1 failed" in capsys.readouterr().out
    assert "not finite at step" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sweep.grid.model.heads": "mlp"}, "did you mean 'model.head'"),
        ({"sweep.grid.model.kappa": "1.1,0.5"}, "model.kappa cannot be '0.5'"),
        ({"sweep.grid.seed": "1,2"}, "sweep.seeds"),
    ],
)
def test_a_bad_grid_is_refused_before_any_run(tiny, tmp_path, change, message):
    with pytest.raises(JaxclError, match=message):
        jaxcl.sweep({}, tmp_path / "sweep", tiny | change)
    assert not (tmp_path / "sweep").exists()


def test_an_override_pins_its_axis():
    assert len(list_runs(jaxcl.load_config("head_drop_sweep"))) == 3 * 6 * 3
    runs = list_runs(jaxcl.load_config("head_drop_sweep", {"model.head": "linear", "seed": 7}))
    assert {(run.experiment.model.head, run.experiment.seed) for run in runs} == {("linear", 7)}
    assert [run.variant["overlay.drop_probability"] for run in runs] == [0, 0.2, 0.4, 0.6, 0.8, 1]
