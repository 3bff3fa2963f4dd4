import re

import jax
import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import jaxcl
from jaxcl import JaxclError
from jaxcl.probes import ProbeSettings, diagnostics, knn, linear, scores
from jaxcl.probes.rows import Block, Rows, Scaling
from jaxcl.report.run.tables import findings
from tests.samples import blobs, write_features

X, Y = blobs(5000, classes=7)
QUERIES, ANSWERS = blobs(2500, classes=7, seed=1)
SCALING = Scaling.of(X, np.arange(len(X)))
RESIDENT, STREAMED = ProbeSettings(), ProbeSettings(device_gib=1e-6)


def rows(features, labels, settings=RESIDENT):
    return Rows(features, labels, np.arange(len(labels)), SCALING, settings)


def scaled(features):
    centred = X.astype(np.float64) - X.mean(0, np.float64)
    return (features - X.mean(0, np.float64)) / np.sqrt((centred**2).sum(1).mean())


def probe(folder, train=None, test=None, **overrides):
    splits = {
        "train": {"pre": X[:700], "label": Y[:700]} | (train or {}),
        "test": {"pre": QUERIES[:300], "label": ANSWERS[:300]} | (test or {}),
    }
    overrides = {f"probe.{key}": value for key, value in overrides.items()}
    return jaxcl.probe(write_features(folder, splits), overrides)


@pytest.mark.parametrize(("penalty", "settings"), [(1e-2, RESIDENT), (1e-6, STREAMED)])
def test_logistic_regression_reaches_scikit_learns_minimum(penalty, settings):
    theirs = LogisticRegression(alpha=penalty * len(X), tol=1e-9, max_iter=5000).fit(scaled(X), Y)
    minimum = metrics.log_loss(Y, theirs.predict_proba(scaled(X)))
    minimum += penalty / 2 * (theirs.coef_**2).sum()
    fit = linear.LinearProbe(rows(X, Y, settings), 7, settings).fit(penalty)
    assert fit.converged
    assert fit.objective == pytest.approx(minimum, abs=2e-5)
    predicted = linear.ranking(fit, rows(QUERIES, ANSWERS, settings))[:, 0]
    assert np.mean(predicted == theirs.predict(scaled(QUERIES))) > 0.995


@pytest.mark.parametrize(("k", "settings"), [(1, RESIDENT), (20, STREAMED), (200, RESIDENT)])
def test_knn_equals_scikit_learns(k, settings):
    theirs = KNeighborsClassifier(k, metric="cosine", weights=lambda d: np.exp((1 - d) / 0.1))
    expected = theirs.fit(scaled(X), Y).predict(scaled(QUERIES))
    settings = settings.replace(knn_neighbours=k)
    bank = [rows(X[:4990], Y[:4990], settings), rows(X[4990:], Y[4990:], settings)]
    found = knn.knn_ranking(bank, rows(QUERIES, ANSWERS, settings), 7, settings)
    assert np.mean(found[:, 0] == expected) > 0.999


def test_accuracies_equal_scikit_learns():
    rng = np.random.default_rng(0)
    labels, logits = rng.choice(8, 400, p=np.arange(1, 9) / 36), rng.normal(size=(400, 9))
    ranking = np.argsort(-logits, axis=1)[:, :5]
    found = scores.accuracies(ranking, labels, 9)
    recalls = metrics.recall_score(labels, ranking[:, 0], labels=range(8), average=None)
    assert found["top1"] == metrics.accuracy_score(labels, ranking[:, 0])
    assert found["top5"] == metrics.top_k_accuracy_score(labels, logits, k=5, labels=range(9))
    assert found["balanced"] == pytest.approx(recalls.mean())
    assert found["per_class"] == [*recalls, None]


def test_accuracy_does_not_depend_on_scale_or_offset(tmp_path):
    def layers(x):
        return {"small": x * 0.01, "large": x * 100, "moved": x + 1000}

    results = probe(tmp_path, layers(X[:700]), layers(QUERIES[:300]))["layers"]
    for layer in layers(X):
        assert results[layer]["linear"]["penalty"] == results["pre"]["linear"]["penalty"]
        for kind in ("linear", "knn"):
            assert results[layer][kind]["top1"] == pytest.approx(
                results["pre"][kind]["top1"], abs=0.004
            )


def test_neither_the_penalty_nor_the_recommendation_sees_test_labels(tmp_path):
    noise = np.random.default_rng(0).normal(size=(700, 12))
    train = {"post": X[:700] + 6 * noise}
    honest = probe(tmp_path / "a", train, {"post": QUERIES[:300]})
    # Here `post` is much the better layer on the test split alone.
    misleading = probe(tmp_path / "b", train, {"post": QUERIES[:300], "pre": QUERIES[1:301]})
    relabelled = probe(tmp_path / "c", train, {"post": QUERIES[:300], "label": ANSWERS[1:301]})
    assert honest["recommended"] == misleading["recommended"] == relabelled["recommended"] == "pre"
    for key in ("penalty", "validation_top1"):
        assert honest["layers"]["pre"]["linear"][key] == relabelled["layers"]["pre"]["linear"][key]


def test_anyones_features_are_probed_with_text_labels_and_missing_ones(tmp_path):
    words = np.array([*"abcdefg", ""])
    train, test = Y[:700].copy(), ANSWERS[:300].copy()
    train[:50] = test[:20] = -1
    results = probe(tmp_path, {"kind": words[train]}, {"kind": words[test]}, label="kind")
    assert results["class_names"] == list("abcdefg")
    assert (results["training"]["examples"], results["evaluation"]["examples"]) == (650, 280)
    assert sum(results["layers"]["pre"]["linear"]["confusion"]["count"]) == 280
    assert results["layers"]["pre"]["linear"]["top1"] > 0.6


def test_pooled_maps_and_one_hot_targets_are_features_and_labels(tmp_path):
    points, labels = blobs(80)
    saved = {"pre": points[:, :, None, None], "targets": np.eye(4)[labels]}
    write_features(tmp_path / "odd", {"train": saved})
    write_features(tmp_path / "plain", {"train": {"pre": points, "label": labels}})
    assert jaxcl.probe(tmp_path / "odd")["layers"] == jaxcl.probe(tmp_path / "plain")["layers"]


def test_a_hold_out_of_features_does_not_leak_through_duplicates(tmp_path):
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(200, 12)), rng.integers(0, 7, 200)
    write_features(
        tmp_path, {"train": {"pre": np.tile(noise, (4, 1)), "label": np.tile(labels, 4)}}
    )
    results = jaxcl.probe(tmp_path)
    assert "hold-out" in results["evaluation"]["note"]
    assert results["layers"]["pre"]["knn"]["top1"] < 0.35


def test_constant_features_score_chance_and_are_called_collapsed(tmp_path):
    layer = probe(tmp_path, {"pre": np.ones((700, 12))}, {"pre": np.ones((300, 12))})["layers"][
        "pre"
    ]
    assert layer["collapsed"]
    assert layer["linear"]["balanced"] == pytest.approx(1 / 7)


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ({"pre": np.where(np.arange(300)[:, None] == 17, np.nan, QUERIES[:300])}, "NaN.*row 17"),
        ({"label": ANSWERS[:299]}, "differ in length"),
        ({"pre": QUERIES[:300, :5]}, "widths"),
        ({"label": ANSWERS[:300].astype(object)}, "Nothing is unpickled"),
    ],
)
def test_bad_features_are_refused_with_the_cause(tmp_path, test, message):
    with pytest.raises(JaxclError, match=message):
        probe(tmp_path, test=test)


def test_every_product_asks_for_full_precision():
    block, weights = Block(X[:2048], Y[:2048]), np.zeros((13, 7), "f")
    sums = linear._Sums(0.0, weights.T, 0.0)
    nearest = (np.zeros((2048, 5), "f"), np.zeros((2048, 5), "i"))
    for function, arguments in [
        (linear._add_block, (weights, sums, block)),
        (linear._top_classes, (weights, X)),
        (knn._merge, (X[:2048], nearest, block)),
    ]:
        text = jax.export.export(function, platforms=["cuda"])(*arguments).mlir_module()
        products = re.findall(r"dot_general .*", text)
        assert products
        assert all("HIGHEST" in product for product in products)


def test_effective_rank_follows_rankme():
    shares = np.linalg.svd(X.astype(np.float64), compute_uv=False)
    shares /= shares.sum()
    found = diagnostics.collapse_check(X)
    assert found["effective_rank"] == pytest.approx(np.exp(-(shares * np.log(shares)).sum()), 1e-6)
    assert not found["collapsed"]
    assert diagnostics.collapse_check(np.outer(X[:, 0] - 5, X[0]))["collapsed"]


def test_knn_on_a_sample_of_a_large_split_says_so(tmp_path):
    splits = {name: blobs(400, seed=seed) for seed, name in enumerate(("train", "test"))}
    write_features(tmp_path, {s: {"pre": x, "label": y} for s, (x, y) in splits.items()})
    whole, sampled = (jaxcl.probe(tmp_path, {"probe.knn_queries": n}) for n in (400, 200))
    scores = [results["layers"]["pre"]["knn"]["top1"] for results in (whole, sampled)]
    assert scores[1] == pytest.approx(scores[0], abs=0.08)
    assert "kNN is scored on 200" in findings(sampled)[0] and "kNN" not in findings(whole)[0]
