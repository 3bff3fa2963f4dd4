"""Clipping, rules by parameter path, Muon, a user's optimiser, and schedules."""

import jax
import numpy as np
import optax
import pytest

import jaxcl
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train.optimizers import OptimizerSettings, make_optimizer

RNG = np.random.default_rng(0)
SHAPES = {
    "encoder": {"conv": {"kernel": (3, 3, 4, 6)}, "bn": {"scale": (6,)}},
    "head": {"dense": {"kernel": (6, 2)}},
}
PARAMS, GRADIENTS = (
    jax.tree.map(
        lambda shape: RNG.normal(size=shape).astype("f"), SHAPES, is_leaf=lambda x: type(x) is tuple
    )
    for _ in range(2)
)


def update(progress=0.0, **settings):
    settings = OptimizerSettings(**{"name": "sgd", "weight_decay": 0} | settings)
    optimizer = make_optimizer(settings, 0.5, progress)
    return optimizer.update(GRADIENTS, optimizer.init(PARAMS), PARAMS)[0]


def assert_close(found, expected):
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-5), found, expected)


@pytest.mark.parametrize("limit", [3.0, 100.0])
def test_clipping_is_by_the_whole_norm_or_by_each_parameters(limit):
    whole, _ = optax.clip_by_global_norm(limit).update(GRADIENTS, None)
    assert_close(update(clip_norm=limit), jax.tree.map(lambda g: -0.5 * g, whole))
    each = jax.tree.map(lambda g: -0.5 * g * min(1, limit / np.linalg.norm(g)), GRADIENTS)
    assert_close(update(clip_norm=limit, clip_each_parameter=True), each)


@pytest.mark.parametrize(("progress", "head_rate"), [(0.2, 0), (0.3, 1)])
def test_rules_scale_the_rate_and_decay_and_freeze(progress, head_rate):
    rules = [
        {"match": "^encoder/", "rate": 0.5},
        {"match": "conv", "rate": 0.2, "decay": 3},
        {"match": "head", "frozen_until": 0.25},
    ]
    found = update(progress, weight_decay=0.1, rules=rules)
    rates, decays = [0.5, 0.1, head_rate], [0, 0.3, 0.1]  # For bn, conv and dense.
    leaves = zip(*map(jax.tree.leaves, (found, GRADIENTS, PARAMS)), rates, decays, strict=True)
    for change, gradient, param, rate, decay in leaves:
        assert_close(change, -0.5 * rate * (gradient + decay * param))


def test_muon_orthogonalises_the_encoders_filters_and_leaves_the_rest_to_adam():
    found = update(name="muon", learning_rate=0.5, muon_rate=0.02)
    step = -found["encoder"]["conv"]["kernel"].reshape(36, 6) / 0.02
    left, _, right = np.linalg.svd(GRADIENTS["encoder"]["conv"]["kernel"].reshape(36, 6), False)
    gains = left.T @ step @ right.T  # Five Newton–Schulz steps bring each within about 0.3 of 1.
    np.testing.assert_allclose(gains, np.diag(np.diag(gains)), atol=1e-3)
    np.testing.assert_allclose(np.diag(gains), 1, atol=0.35)
    ratio = found["head"]["dense"]["kernel"] / np.sign(GRADIENTS["head"]["dense"]["kernel"])
    assert ratio.max() < 0 and np.ptp(ratio) < 1e-4


def metrics(workdir, settings, name):
    return [row[name] for row in RunFolder(jaxcl.pretrain({}, workdir, settings)).read_metrics()]


def test_muon_trains_resumes_exactly_and_counts_its_flops(tmp_path, tiny, finished):
    settings, run = tiny | {"optimizer.name": "muon"}, tmp_path / "run"
    whole = metrics(run, settings, "loss")
    (run / "checkpoints/6").rename(tmp_path / "6")
    assert metrics(run, settings, "loss") == whole and whole[-1] < whole[0]
    costs = jaxcl.run({}, run, settings)["cost"], jaxcl.run({}, finished, tiny)["cost"]
    assert costs[0]["flops_per_step"] > costs[1]["flops_per_step"]


def test_a_users_optax_chain_equals_the_same_optimiser_of_ours(tmp_path, tiny):
    code = "import optax\ndef mine(settings, rate):\n    return optax.sgd(rate, settings.momentum)"
    (tmp_path / "mine.py").write_text(code)
    names = {"ours": "sgd", "theirs": f"{tmp_path}/mine.py:mine"}
    ours, theirs = (
        metrics(
            tmp_path / run, tiny | {"optimizer.weight_decay": 0, "optimizer.name": name}, "loss"
        )
        for run, name in names.items()
    )
    assert ours == pytest.approx(theirs, 1e-5)


def test_schedules_move_numbers_and_the_loss_follows(tmp_path, tiny):
    schedules = [
        {"key": "method.temperature", "to": 0.7, "shape": "linear", "until": 0.8},
        {"key": "optimizer.weight_decay", "to": 0.4},
        {"key": "views.a.hue", "to": 0.1},
    ]
    fixed = tiny | {"log.every_steps": 1, "optimizer.weight_decay": 0}
    moving, run = fixed | {"schedules": schedules}, tmp_path / "moving"
    assert_close(metrics(run, moving, "method.temperature"), [0.2, 0.325, 0.45, 0.575, 0.7, 0.7])
    decays = 0.2 - 0.2 * np.cos(np.pi * np.arange(6) / 5)
    assert_close(metrics(run, moving, "optimizer.weight_decay"), list(decays))
    ours, theirs = metrics(run, moving, "loss"), metrics(tmp_path / "fixed", fixed, "loss")
    assert ours[0] == pytest.approx(theirs[0], 1e-6) and abs(ours[1] - theirs[1]) > 1e-3
    with pytest.raises(jaxcl.JaxclError, match="different experiment"):
        jaxcl.pretrain({}, run, fixed)


def test_extraction_uses_a_scheduled_numbers_last_value(tmp_path, tiny):
    settings = {"model.head": "reweight", "schedules": [{"key": "model.kappa", "to": 1.5}]}
    run = jaxcl.pretrain({}, tmp_path / "run", tiny | settings)
    layers = jaxcl.read_features(jaxcl.extract(run)).splits["test"].layers
    assert_close(layers["post"], layers["pre"] / 1.5 ** np.arange(16)[None])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"schedules": [{"key": "train.epochs", "to": 3}]}, "none of .*method.temperature"),
        ({"schedules": [{"key": "method.temperature", "to": 0}]}, "cannot be 0.0: it should be"),
        ({"optimizer.rules": [{"match": "("}]}, "give a regular expression"),
        ({"optimizer.rules": [{"match": "decoder"}]}, "'decoder' matches none of encoder/"),
        ({"optimizer.name": "lion"}, "optimizer.name 'lion'"),
    ],
)
def test_mistakes_are_refused_before_training(settings, message, tmp_path, tiny):
    with pytest.raises(jaxcl.JaxclError, match=message):
        jaxcl.pretrain({}, tmp_path / "run", tiny | settings)
    assert not (tmp_path / "run").exists()
