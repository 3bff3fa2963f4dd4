"""View groups, from the config to the loss."""

import itertools
import json

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

import jaxcl
from jaxcl import losses
from jaxcl.augment import row_keys, views_of
from jaxcl.methods import METHODS, Batch
from jaxcl.storage.run_folder import RunFolder
from tests import samples

LOCAL = {"views.local.size": 4, "views.local.count": 2}
OPERATIONS = """
import jax

def stamp(view, key):
    return view.at[0, 0].set(jax.random.uniform(key))

def halve(view, key):
    return view[::2]
"""


def views(settings, phase=0):
    config = jaxcl.load_config({}, samples.TINY | settings)
    examples = {"image": samples.coloured(6)[0], "aspect": np.ones(6, "f")}
    groups = config.views.in_phase(phase, 8, config.method.num_views)
    return views_of(examples, row_keys(0, 0, np.arange(6)), groups, config.overlay)[0]


def test_groups_give_their_counts_and_sizes_and_leave_the_usual_pair_as_it_was():
    found = views(LOCAL)
    assert [view.shape[1] for view in found] == [8, 8, 4, 4]
    np.testing.assert_allclose(found[:2], views({}), atol=1e-6)
    assert np.abs(found[2] - found[3]).mean() > 0.01


def test_a_group_of_two_equals_two_groups_of_one():
    np.testing.assert_allclose(
        views({"views.a.count": 2, "views.b.count": 0}), views({}), atol=1e-5
    )


def test_flat_keys_reach_every_group_unless_it_sets_them():
    config = jaxcl.default_config()
    config.views.update(hue=0.3, local={"count": 3, "brightness": 0.1})
    found = jaxcl.load_config(config, {"views.tiny.size": "4,6", "views.contrast": "0"}).views
    assert {(group.hue, group.contrast) for _, group in found} == {(0.3, 0)}
    assert (found.local.count, found.local.brightness, found.tiny.size) == (3, 0.1, (4, 6))
    again = jaxcl.load_config({"views": json.loads(found.model_dump_json())}).views
    assert again == found and hash(again) == hash(found)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"views.c.hue": 0.2}, "unknown config key 'views.c.hue'"),
        ({"views.hue.size": 4}, "cannot be named 'hue'"),
        ({"views.a.size": "0"}, "views.a.size.0 cannot be"),
        ({"views.b.count": 0}, "'simclr' takes 2 views or more"),
        (LOCAL | {"method.name": "sacl_xd"}, "'sacl_xd' takes 2 views, and .* make 4"),
        (LOCAL | {"method.name": "cross_entropy"}, "'cross_entropy' takes 1 view"),
        ({"views.a.size": "4,6", "views.b.size": "4,6,8"}, "one for each of 3 phases"),
        ({"views.size": "4,6", "train.phase_ends": "0.2,0.5"}, "needs 1 share"),
        ({"views.extra": "sharpen"}, "give file.py:name"),
        ({"model.encoder": "bert", "views.size": 4}, "only for images"),
    ],
)
def test_impossible_groups_are_refused_by_name(settings, message):
    with pytest.raises(jaxcl.JaxclError, match=message):
        jaxcl.load_config({}, settings)


def test_a_users_operation_has_its_own_key_and_must_keep_the_shape(tmp_path):
    (file := tmp_path / "mine.py").write_text(OPERATIONS)
    (a, b), (plain_a, plain_b) = views({"views.b.extra": f"{file}:stamp"}), views({})
    np.testing.assert_allclose((a[:, 1:], b[:, 1:]), (plain_a[:, 1:], plain_b[:, 1:]), atol=1e-6)
    assert np.ptp(b[:, 0, 0], axis=1).max() == 0 and len(np.unique(b[:, 0, 0])) == 6
    with pytest.raises(jaxcl.JaxclError, match="halve' must keep a view's shape"):
        views({"views.extra": f"{file}:halve"})


def test_a_run_with_a_users_operation_resumes_after_the_file_has_moved(tmp_path, tiny):
    for folder in (tmp_path / "here", tmp_path / "there"):
        folder.mkdir()
        (folder / "mine.py").write_text(OPERATIONS)
        (folder / "config.json").write_text('{"views": {"extra": ["mine.py:stamp"]}}')
        jaxcl.pretrain(folder / "config.json", tmp_path / "run", tiny)
        (folder / "mine.py").unlink()
    with pytest.raises(jaxcl.JaxclError):
        jaxcl.pretrain({}, tmp_path / "run", tiny)


def test_resuming_is_exact_across_a_change_of_phase(tmp_path, tiny):
    settings = tiny | {"views.size": "4,8", "train.phase_ends": [0.5], "log.every_steps": 1}

    def train(name, changes):
        folder = RunFolder(jaxcl.pretrain({}, tmp_path / name, settings | changes))
        return [row["loss"] for row in folder.read_metrics()]

    whole = train("whole", {})
    small = train("small", {"views.size": 4, "train.phase_ends": []})
    assert whole[:3] == small[:3] and whole[3] != small[3]
    for step in ("4", "6"):
        (tmp_path / "whole/checkpoints" / step).rename(tmp_path / step)
    assert train("whole", {"train.steps_per_dispatch": 1}) == whole


def unit(z):
    return z / np.linalg.norm(z, axis=-1, keepdims=True)


def test_with_many_views_each_other_view_is_a_positive():
    z = np.random.default_rng(0).normal(size=(3, 5, 4)).astype("f")
    rows, image = unit(z).reshape(15, 4), np.tile(np.arange(5), 3)
    logs = log_softmax(rows @ rows.T / 0.3 - 1e9 * np.eye(15), axis=1)
    for found, tags in (
        (losses.nt_xent(*z, temperature=0.3), image),
        (losses.supcon(*z[:2], np.arange(5) % 2, z[2], temperature=0.3), image % 2),
    ):
        positives = (tags[:, None] == tags[None]) & ~np.eye(15, dtype=bool)
        assert found == pytest.approx(-np.mean(logs, 1, where=positives).mean(), 1e-5)


@pytest.mark.parametrize("name", ["barlow_twins", "vicreg", "spectral", "simcse", "xd", "simsiam"])
def test_with_many_views_the_pairs_are_averaged(name):
    z = np.random.default_rng(0).normal(size=(3, 2, 6, 4)).astype("f")
    outputs = [{"post": post, "prediction": prediction} for post, prediction in z]

    @jax.jit
    def loss(outputs):
        batch = Batch([np.zeros((6, 8))] * len(outputs), None, None, None, None)
        return METHODS[name](name=name).objective(outputs, batch)

    expected = np.mean([loss(pair) for pair in itertools.combinations(outputs, 2)])
    assert loss(outputs) == pytest.approx(expected, 1e-5)
