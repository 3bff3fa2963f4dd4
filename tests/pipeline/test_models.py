"""One model object behind extraction, export, `load`, starting weights and frozen teachers."""

import json
import shutil

import jax
import numpy as np
import pytest
from scipy.special import rel_entr, softmax

import jaxcl
from jaxcl import losses
from jaxcl.models import Layers
from jaxcl.pipeline.models import open_model
from jaxcl.storage.run_folder import RunFolder
from tests import samples

IMAGES = samples.coloured(4)[0]


def config_of(run):
    return json.loads((run / "config.json").read_text())


@pytest.fixture(scope="module")
def unusual(tmp_path_factory, tiny):
    """A run and its export, with no input setting at its usual value."""
    folder = tmp_path_factory.mktemp("unusual")
    settings = {"model.stem": "large", "model.pixel_mean": (0.1, 0.2, 0.3), "data.image_size": 12}
    run = jaxcl.pretrain({}, folder / "run", tiny | settings)
    return run, jaxcl.export(run, folder / "encoder.safetensors")[0]


def test_an_export_loads_and_extracts_as_its_run_does(unusual, source, tmp_path):
    run, export = unusual
    np.testing.assert_allclose(jaxcl.load(export)(IMAGES), jaxcl.load(run)(IMAGES), atol=1e-6)
    ours, theirs = (jaxcl.extract(m, data=source, out=tmp_path / m.name) for m in unusual)
    np.testing.assert_allclose(*(np.load(f / "test/pre.npy") for f in (ours, theirs)), atol=1e-6)
    with pytest.raises(jaxcl.JaxclError, match="give both --data and --out"):
        jaxcl.extract(export)


def test_the_releases_export_loads(release):
    models = release / "export/encoder.safetensors", release / "finished/simclr"
    np.testing.assert_allclose(*(jaxcl.load(model)(IMAGES) for model in models), atol=1e-6)


@pytest.mark.parametrize("kind", [0, 1], ids=["run", "export"])
def test_open_settings_come_from_the_starting_weights(unusual, kind, tiny, tmp_path):
    settings = tiny | {"model.weights": str(unusual[kind]), "data.image_size": None}
    config = config_of(jaxcl.pretrain({}, tmp_path / "run", settings))
    assert (config["data"]["image_size"], config["model"]["stem"]) == (12, "large")
    assert config["model"]["pixel_mean"] == [0.1, 0.2, 0.3]


def test_a_setting_that_was_given_cannot_be_left_open_on_resuming(copy_of_run, tiny):
    with pytest.raises(jaxcl.JaxclError, match=r"data\.image_size was 8, not 32"):
        jaxcl.pretrain({}, copy_of_run, tiny | {"data.image_size": None})


@pytest.mark.parametrize("encoder", ["resnet18", "mobilenet_v3_small", "vit_tiny"])
def test_strides_do_not_follow_the_size_of_the_input(encoder):
    spec = jaxcl.load_config({}, {"model.encoder": encoder, "model.width": 0.25}).model_spec(2, 1)
    network = spec.network(Layers(portable=True)).clone(inner=True)
    variables = jax.eval_shape(network.init, jax.random.key(0), spec.blank_inputs())
    small, large = (
        jax.eval_shape(network.apply, variables, spec.blank_inputs(n)) for n in (32, 96)
    )
    assert large["map"].shape[1] == 3 * small["map"].shape[1]
    assert large["pre"].shape == small["pre"].shape and "layer1" in large


def test_inner_blocks_are_stored_as_means_over_positions(copy_of_run, tiny, source):
    results = jaxcl.run({}, copy_of_run, tiny | {"features.layers": "layer2,layer4"})
    assert list(results["layers"]) == ["layer2", "layer4", "pre", "post"]
    stored = jaxcl.read_features(copy_of_run / "features").splits["test"].layers
    np.testing.assert_allclose(stored["layer4"], stored["pre"], atol=1e-6)
    images = np.load(source / "test.npz")["image"]
    maps = open_model(copy_of_run).model(images / 255, Layers(), inner=True)["layer2"]
    assert maps.shape == (13, 4, 4, 8)
    np.testing.assert_allclose(stored["layer2"], maps.mean((1, 2)), atol=1e-5)
    np.testing.assert_allclose(
        jaxcl.load(copy_of_run)(images, "layer2"), stored["layer2"], atol=1e-5
    )


def test_an_unknown_block_is_refused_before_training(tiny, tmp_path):
    with pytest.raises(jaxcl.JaxclError, match=r"features\.layers 'layer9'"):
        jaxcl.run({}, tmp_path / "run", tiny | {"features.layers": "layer9"})
    assert not (tmp_path / "run").exists()


def test_similarity_divergence_equals_its_definition():
    student, teacher = (np.random.default_rng(n).normal(size=(7, n)).astype("f") for n in (3, 5))

    def shares(z):
        z = z / np.linalg.norm(z, axis=1, keepdims=True)
        return softmax(z @ z.T / 0.4 - 1e9 * np.eye(7), axis=1)

    expected = rel_entr(shares(teacher), shares(student)).sum(1).mean()
    found = losses.similarity_divergence(student, teacher, temperature=0.4)
    assert found == pytest.approx(expected, 1e-4)


def test_a_frozen_teacher_teaches_is_known_by_content_and_is_not_saved(finished, tiny, tmp_path):
    teacher = shutil.copytree(finished, tmp_path / "teacher")
    settings = tiny | {"method.name": "distill", "method.teacher": str(teacher), "train.steps": 30}

    def train(name, changes):
        folder = RunFolder(jaxcl.pretrain({}, tmp_path / name, settings | changes))
        return [row["loss"] for row in folder.read_metrics()]

    one, four = train("one", {}), train("four", {"devices.count": 4, "data.placement": "stream"})
    assert one[0] == pytest.approx(four[0], 1e-3)
    assert np.mean(one[-3:]) < one[0] / 2
    assert not open_model(tmp_path / "one").model.weights.extra
    moved = teacher.rename(tmp_path / "moved")
    assert train("one", {"method.teacher": str(moved)}) == one
    with pytest.raises(jaxcl.JaxclError, match="other frozen weights"):
        train("one", {"method.teacher": str(tmp_path / "four")})
    shutil.rmtree(moved)
    jaxcl.extract(tmp_path / "one")
    assert jaxcl.probe(tmp_path / "one")["cost"]["flops_per_step"] > 0
