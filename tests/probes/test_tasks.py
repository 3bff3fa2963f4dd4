import itertools

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.linear_model import RidgeClassifier

import jaxcl
from jaxcl import JaxclError
from jaxcl.methods.fine_tune import FineTune
from jaxcl.probes import ProbeSettings, diagnostics, ridge
from jaxcl.probes.rows import Rows, Scaling
from jaxcl.probes.scores import mean_and_interval
from tests import samples

X, Y = samples.blobs(600)


def run_task(folder, splits, **task):
    samples.write_features(folder, splits)
    return jaxcl.probe(folder, {"tasks": [task]})["tasks"][task["kind"]]


@pytest.mark.parametrize("count", [8, 40])  # Fewer and more examples than features.
def test_each_draws_classifier_equals_scikit_learns(count, monkeypatch):
    monkeypatch.setattr(ridge, "_FLOATS_AT_ONCE", 3 * 4 * 2048)
    draws, labels = np.arange(5 * count).reshape(5, count), 10 * Y
    scaling = Scaling.of(X, np.arange(600))
    queries = Rows(X, labels, np.arange(300, 600), scaling, ProbeSettings())
    scaled = (X - scaling.mean) / scaling.scale
    for rows, found in zip(
        draws, ridge.predict(X, labels, draws, scaling, queries, 0.3), strict=True
    ):
        expected = RidgeClassifier(0.3).fit(scaled[rows], labels[rows]).predict(scaled[300:])
        np.testing.assert_array_equal(found, expected)


def test_intervals_cover_the_mean_95_times_in_100():
    draws = np.random.default_rng(0).normal(size=(2000, 3))
    intervals = np.array([mean_and_interval(values)["interval"] for values in draws])
    assert np.mean((intervals[:, 0] < 0) & (intervals[:, 1] > 0)) == pytest.approx(0.95, abs=0.015)


def test_few_shot_rises_with_shots_and_gives_all_layers_the_same_draws(tmp_path):
    parts = {"train": slice(400), "test": slice(400, None)}
    splits = {s: {"pre": X[r], "post": 8 * X[r], "label": Y[r]} for s, r in parts.items()}
    scores = run_task(tmp_path, splits, kind="few_shot", shots=[1, 30])["scores"]
    assert scores["pre"] == scores["post"]
    assert scores["pre"]["1-shot"]["interval"][1] < scores["pre"]["30-shot"]["interval"][0]
    with pytest.raises(JaxclError, match="has 100 examples, fewer than 101 shots"):
        jaxcl.probe(tmp_path, {"tasks": [{"kind": "few_shot", "shots": [101]}]})


def test_a_balanced_refit_ignores_the_cue_and_the_worst_group_exposes_a_layer_without_the_class(
    tmp_path,
):
    rng = np.random.default_rng(0)

    def split(agreement):
        labels = np.arange(1000) % 2
        cue = labels ^ (rng.random(1000) > agreement)
        noise = 0.1 * rng.normal(size=(1000, 2))
        pre, post = np.c_[labels, 3 * cue] + noise, np.c_[labels & cue, 0 * cue] + noise
        return {"pre": pre, "post": post, "label": labels, "place": cue}

    splits = {"train": split(1), "val": split(0.5), "test": split(0.9)}
    found = run_task(tmp_path, splits, kind="shift", groups=["place"], shots=[20])
    assert (found["cells"], found["drawn_from"]) == (4, "validation")
    pre, post = (found["scores"][layer] for layer in ("pre", "post"))
    assert pre["20-shot worst group"]["value"] > 0.99
    assert post["20-shot mean"]["value"] > 0.85 > 0.2 > post["20-shot worst group"]["value"]


def test_alignment_and_uniformity_equal_their_definitions():
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    expected = np.log(np.exp(-2 * pdist(unit, "sqeuclidean")).mean())
    assert diagnostics.uniformity(X) == pytest.approx(expected, abs=1e-6)
    assert diagnostics.alignment(np.eye(2), np.array([[5.0, 0], [3, 0]])) == (0 + 2) / 2


def test_diagnostics_tell_class_collapse_from_subclass_collapse(tmp_path):
    coarse, fine, item = np.array(list(itertools.product([-1, 1], repeat=3)) * 10).T
    layers = {
        "pre": np.c_[2 * coarse, fine, item] * 1.0,
        "post": np.c_[2 * coarse, fine, 0 * item] * 1.0,
    }
    split = layers | {"label": coarse > 0, "fine": 2 * (coarse > 0) + (fine > 0)}
    found = run_task(tmp_path, {"train": split, "test": split}, kind="diagnostics", subclass="fine")
    measures = ("variance within classes", "of that, within subclasses")
    values = [[found["scores"][layer][name]["value"] for name in measures] for layer in layers]
    np.testing.assert_allclose(values, [[2 / 6, 1 / 2], [1 / 5, 0]], atol=1e-9)
    np.testing.assert_allclose(found["spectra"]["pre"], [1, 0.5, 0.5])


def test_a_share_of_labels_is_stratified_and_nested():
    labels = np.repeat([0, 1, 2, -1], [100, 50, 3, 20])
    small, large = (
        FineTune(name="", label_share=share).select_rows(np.arange(173), labels, 0)
        for share in (0.1, 0.5)
    )
    assert np.bincount(labels[small]).tolist() == [10, 5, 1]
    assert set(small) < set(large)


def test_a_run_does_tasks_on_other_columns_and_data_and_fine_tunes(copy_of_run, tiny, tmp_path):
    other = str(samples.write_arrays(tmp_path / "other", train=45, seed=1))
    tasks = [
        {"kind": "probe", "name": "halves", "label": "half"},
        {"kind": "probe", "name": "two", "data": {"source": other, "classes": ["red", "blue"]}},
        {"kind": "few_shot", "data": other},
        {"kind": "diagnostics"},
        {"kind": "fine_tune", "label_share": 0.5, "overrides": {"optimizer.learning_rate": 0.02}},
    ]
    found = jaxcl.run({}, copy_of_run, tiny | {"tasks": tasks})["tasks"]
    assert found["halves"]["scores"]["pre"]["linear"]["value"] < 0.9
    assert found["two"]["evaluation"]["examples"] == 9
    assert found["few_shot"]["scores"]["pre"]["10-shot"]["value"] > 0.9
    assert 0 < found["diagnostics"]["scores"]["post"]["alignment"]["value"] < 2
    assert found["fine_tune"]["labels"] == 27
    assert found["fine_tune"]["scores"]["fine-tuned"]["top1"]["value"] > 0.9
    assert "Task: halves" in (copy_of_run / "report.html").read_text()
    with pytest.raises(JaxclError, match="needs a checkpoint"):
        jaxcl.probe(copy_of_run / "features", {"tasks": "fine_tune"})


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([{"kind": "shift", "groups": ["hal"]}], "did you mean 'half'"),
        ([{"kind": "few_shot", "shots": [21]}], "lower `shots`"),
        ([{"kind": "few_shot", "shot": 1}], "unknown config key"),
        ([{"kind": "probe", "data": "nowhere"}], "not a folder"),
        ([{"kind": "fine_tune", "overrides": {"train.epoch": 1}}], "train.epochs"),
        ("probe,probe", "different names"),
        ("fewshot", "few_shot"),
    ],
)
def test_a_bad_task_is_refused_before_training(tiny, tmp_path, tasks, message):
    with pytest.raises(JaxclError, match=message):
        jaxcl.run({}, tmp_path / "run", tiny | {"tasks": tasks})
    assert not (tmp_path / "run").exists()


def test_a_task_is_done_again_when_its_data_changes(copy_of_run, tiny, tmp_path):
    settings = tiny | {"tasks": [{"kind": "probe", "data": str(tmp_path / "other")}]}
    for count in (13, 10):
        samples.write_arrays(tmp_path / "other", test=count, seed=1)
        task = jaxcl.run({}, copy_of_run, settings)["tasks"]["probe"]
        assert task["evaluation"]["examples"] == count
