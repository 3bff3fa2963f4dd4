import jax
import numpy as np
import pytest

import jaxcl
from jaxcl import JaxclError
from jaxcl.cli import main
from jaxcl.methods.model import initial_weights
from jaxcl.train.optimizers import learning_rate

OWN_PARTS = """
import flax.linen as nn
import jaxcl
from jaxcl.methods import Method

class Pull(Method):
    power: float = 2.0
    def objective(self, outputs, batch):
        gaps = abs(outputs[0]["post"] - outputs[1]["post"]) ** self.power
        return jaxcl.losses.batch.global_mean(gaps.mean(1), batch.axis_name)

class Flat(nn.Module):
    settings: object
    layers: object
    @nn.compact
    def __call__(self, images, train):
        return self.layers.dense(5, name="dense")(images.reshape(len(images), -1))

def get_config():
    config = jaxcl.default_config()
    config.method.update(name="mine.py:Pull", power=4)
    config.model.encoder = "mine.py:Flat"
    return config
"""


def test_text_from_the_command_line_takes_each_settings_type():
    overrides = {
        "seed": "3",
        "data.classes": "cat, 7",
        "data.label": "2020",
        "optimizer.nesterov": "True",
        "optimizer.learning_rate": "1e-3",
        "views.crop_area": "(0.2, 0.9)",
        "views.b.hue": "0",
        "model.head": "none",
        "checkpoint.every_minutes": "None",
    }
    config = jaxcl.load_config("cifar10_small", overrides)
    assert (config.seed, config.data.classes, config.data.label) == (3, ("cat", "7"), "2020")
    assert (config.optimizer.nesterov, config.optimizer.learning_rate) == (True, 0.001)
    assert config.views.a.crop_area == config.views.b.crop_area == (0.2, 0.9)
    assert (config.views.a.hue, config.views.b.hue) == (0.1, 0)
    assert (config.model.head, config.checkpoint.every_minutes) == ("none", None)
    assert jaxcl.load_config(config.as_json()) == config


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.epoch", "3", "did you mean 'train.epochs'"),
        ("train.learning_rate", "1", "did you mean 'optimizer.learning_rate'"),
        ("train", "3", "train.batch_size"),
        ("method.temprature", "1", "did you mean 'method.temperature'"),
        ("method.name", "simclrr", "did you mean 'simclr'"),
        ("model.encoder", "resnet-18", "did you mean 'resnet18'"),
        ("model.encoder", "missing.py:Net", "cannot load"),
        ("model.head", "MLP", "'mlp', 'linear', 'reweight' or 'none'"),
        ("train.epochs", "ten", "train.epochs cannot be 'ten'.*integer"),
        ("data.source", "", "at least 1 character"),
        ("train.epochs", "2.5", "integer"),
        ("train.epochs", True, "integer"),
        ("train.batch_size", "0", "greater than or equal to 2"),
        ("method.temperature", "0", "method.temperature.*greater than 0"),
        ("optimizer.learning_rate", "nan", "finite"),
        ("views.a.crop_area", "0.9,0.1", "lower bound must come first"),
        ("views.flip_probability", "2", "less than or equal to 1"),
    ],
)
def test_a_bad_setting_is_refused_in_one_line_that_suggests_the_fix(key, value, message):
    with pytest.raises(JaxclError, match=message) as raised:
        jaxcl.load_config("quickstart", {key: value})
    assert "\n" not in str(raised.value)


def test_a_typo_in_a_file_or_in_a_configs_name_is_refused(tmp_path):
    (tmp_path / "typo.py").write_text("def get_config(): return {'model': {'encodr': 'small'}}")
    with pytest.raises(JaxclError, match=r"did you mean 'model\.encoder'"):
        jaxcl.load_config(tmp_path / "typo.py")
    with pytest.raises(JaxclError, match="did you mean 'quickstart'"):
        jaxcl.load_config("quikstart")


@pytest.mark.parametrize(
    ("name", "message"), [("a.yaml", "write a .py"), ("a.json", "JSON object")]
)
def test_a_file_that_is_no_config_is_refused(tmp_path, name, message):
    (tmp_path / name).write_text("[1]")
    with pytest.raises(JaxclError, match=message):
        jaxcl.load_config(tmp_path / name)


def test_a_setting_without_its_prefix_is_answered_with_the_right_spelling(capsys):
    assert main(["run", "quickstart", "--train.epochs=3"]) == 1
    assert "write --config.train.epochs=3" in capsys.readouterr().err


def test_switching_method_keeps_only_the_settings_that_it_takes():
    assert jaxcl.load_config("imagenet_simclr", {"method.name": "supcon"}).method.temperature == 0.1
    assert jaxcl.load_config("imagenet_simclr", {"method.name": "spectral"}).method.mu == 3


def test_a_users_own_method_and_encoder_train_and_may_move(tmp_path, tiny):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "mine.py").write_text(OWN_PARTS)
    jaxcl.pretrain(tmp_path / "a" / "mine.py", tmp_path / "run", tiny)
    (tmp_path / "a").rename(tmp_path / "b")
    jaxcl.pretrain(tmp_path / "b" / "mine.py", tmp_path / "run", tiny)
    assert np.load(jaxcl.extract(tmp_path / "run") / "test" / "pre.npy").shape == (13, 5)


@pytest.mark.parametrize("name", jaxcl.shipped_configs())
def test_every_shipped_config_builds_its_network(name):
    weights = jax.eval_shape(initial_weights, jaxcl.load_config(name).model_spec(10, 100), 0)
    assert "encoder" in weights.params


@pytest.mark.parametrize(("name", "peak"), [("cifar10_simclr", 0.4), ("imagenet_simclr", 4.8)])
def test_published_recipes_reach_their_published_rates(name, peak):
    config = jaxcl.load_config(name)
    assert learning_rate(config.optimizer, config.train.batch_size, 9, 10, 99) == pytest.approx(
        peak
    )
