import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxcl
from jaxcl import JaxclError
from jaxcl.data.subsets import spread_rows
from jaxcl.features import Embedder
from jaxcl.methods.model import initial_weights
from jaxcl.models import Layers
from jaxcl.storage import checkpoints
from jaxcl.storage.run_folder import RunFolder
from tests import samples


def apply_directly(workdir, tiny, images):
    spec = jaxcl.load_config({}, tiny).model_spec(3, 60)
    shapes = jax.eval_shape(initial_weights, spec, 0)
    weights = checkpoints.read_item(RunFolder(workdir).checkpoints, 6, "weights", shapes)
    return jax.jit(spec.network(Layers()).apply)(weights.variables, images / np.float32(255))


@pytest.mark.parametrize("count", [13, 3])
def test_each_example_comes_once_and_in_order_on_4_devices(finished, tiny, tmp_path, count):
    paths = [f"{'common' if n < count - 1 else 'rare'}/{n:02}.png" for n in range(count)]
    images = samples.write_images(tmp_path / "data" / "test", paths)
    samples.write_images(tmp_path / "data" / "train", ["common/1.png", "rare/1.png"])
    overrides = {"data.workers": 3, "features.head_layers": True}
    out = jaxcl.extract(finished, data=tmp_path / "data", out=tmp_path / "out", overrides=overrides)
    for layer, expected in apply_directly(finished, tiny, images).items():
        found = np.load(out / "test" / f"{layer}.npy")
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=1e-5)
    assert np.load(out / "test" / "id.npy").tolist() == [f"test/{path}" for path in paths]
    assert np.load(out / "test" / "label.npy").tolist() == [0] * (count - 1) + [1]
    assert json.loads((out / "meta.json").read_text())["class_names"] == {
        "label": ["common", "rare"]
    }


def test_a_checkpoint_alone_is_enough_and_carries_its_preprocessing(tmp_path, tiny):
    tiny = tiny | {"model.pixel_mean": (0.1, 0.2, 0.9), "checkpoint.every_steps": None}
    jaxcl.pretrain({}, tmp_path / "run", tiny)
    shutil.copytree(tmp_path / "run" / "checkpoints", tmp_path / "bare" / "checkpoints")
    found = np.load(jaxcl.extract(tmp_path / "bare") / "train" / "post.npy")
    expected = apply_directly(tmp_path / "run", tiny, samples.coloured(60)[0])["post"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_other_steps_and_sources_never_replace_features(copy_of_run, tmp_path):
    before = samples.snapshot(copy_of_run)
    other = samples.write_arrays(tmp_path / "other set", seed=1)
    assert jaxcl.extract(copy_of_run, step=4).name == "features-step4"
    assert jaxcl.extract(copy_of_run, data=other).name == "features-other_set"
    for choice in ({"step": 2}, {"data": other}):
        with pytest.raises(JaxclError, match="another checkpoint or data set"):
            jaxcl.extract(copy_of_run, out=copy_of_run / "features", **choice)
    with pytest.raises(JaxclError, match="not empty"):
        jaxcl.extract(copy_of_run, out=other)
    with pytest.raises(JaxclError, match="choose from 2, 4, 6"):
        jaxcl.extract(copy_of_run, step=3)
    assert before.items() <= samples.snapshot(copy_of_run).items()
    assert jaxcl.probe(copy_of_run / "features-other_set")["layers"]["pre"]["linear"]["top1"] == 1


def test_features_do_not_outlive_their_checkpoint_unnoticed(copy_of_run, tiny, tmp_path):
    jaxcl.pretrain({}, tmp_path / "another", tiny | {"seed": 1})
    shutil.rmtree(copy_of_run / "checkpoints")
    with pytest.raises(JaxclError, match="is gone"):
        jaxcl.probe(copy_of_run)
    shutil.copytree(tmp_path / "another" / "checkpoints", copy_of_run / "checkpoints")
    for command in (jaxcl.probe, jaxcl.write_report):
        with pytest.raises(JaxclError, match="does not come from checkpoint 6"):
            command(copy_of_run)
    with pytest.raises(JaxclError, match="another checkpoint"):
        jaxcl.run({}, copy_of_run, tiny)


def test_an_interrupted_extraction_is_refused_and_then_completed(copy_of_run, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    more = {"features.head_layers": True}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Embedder, "_batches", fail)
        jaxcl.extract(copy_of_run, overrides=more)
    with pytest.raises(JaxclError, match="did not finish"):
        jaxcl.probe(copy_of_run)
    assert jaxcl.read_features(jaxcl.extract(copy_of_run, overrides=more)).layers == [
        "pre",
        "head1",
        "post",
    ]
    with pytest.raises(JaxclError, match="comes from other features"):
        jaxcl.write_report(copy_of_run)


def test_an_interrupted_extraction_can_be_repeated_with_fewer_layers(copy_of_run, monkeypatch):
    def tear(*_):
        raise KeyboardInterrupt
        yield

    before = samples.snapshot(copy_of_run / "features")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Embedder, "_batches", tear)
        jaxcl.extract(copy_of_run, overrides={"features.head_layers": True})
    assert (copy_of_run / "features/train/head1.npy").exists()
    assert samples.snapshot(Path(jaxcl.extract(copy_of_run))) == before


def test_settings_that_extraction_would_ignore_are_refused(finished):
    for key in ("model.width", "data.image_size"):
        with pytest.raises(JaxclError, match=f"{key}.*cannot"):
            jaxcl.extract(finished, overrides={key: 2})


def test_renamed_files_get_their_new_ids(finished, tmp_path):
    samples.write_images(tmp_path / "data", ["1.png", "2.png"])
    for last in ("2.png", "3.png"):
        (tmp_path / "data" / "2.png").rename(tmp_path / "data" / last)
        out = jaxcl.extract(finished, data=tmp_path / "data", out=tmp_path / "out")
        assert np.load(out / "train" / "id.npy").tolist() == ["1.png", last]


def test_a_spread_sample_misses_neither_sorted_nor_alternating_classes():
    rows = spread_rows(10_000, 1000)
    assert np.bincount(rows // 1000).tolist() == [100] * 10
    assert np.bincount(rows % 10).min() > 90
    assert spread_rows(5, 1000).tolist() == [0, 1, 2, 3, 4]
