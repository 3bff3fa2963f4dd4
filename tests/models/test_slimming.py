import functools

import flax.linen as nn
import jax
import numpy as np
import pytest

import jaxcl
from benchmarks.slimming import masked
from jaxcl import JaxclError
from jaxcl.methods.model import initial_weights
from jaxcl.models import ENCODERS, Layers, ModelSettings, Network
from jaxcl.models.encoders import mobile
from jaxcl.models.encoders.resnet import ResNet
from jaxcl.models.slimming import Slimming
from jaxcl.storage import checkpoints
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train.cost import count_cost
from tests.train.test_loop import final_weights, rewind

IMAGES = np.random.default_rng(0).random((4, 8, 8, 3), np.float32)
SHALLOW = {  # Every kind of block, and few of them.
    "basic": functools.partial(ResNet, depths=(1, 1)),
    "bottleneck": functools.partial(ResNet, depths=(2,), bottleneck=True),
    **{
        design.family: functools.partial(
            mobile.MobileEncoder, design=design._replace(stages=design.stages[:2])
        )
        for design in (mobile.MOBILENET_V1, mobile.MOBILENET_V3_SMALL, mobile.EFFICIENTNET_B0)
    },
}


def networks(encoder, width=1.0, widening=2, **settings):
    settings = ModelSettings(encoder=encoder, width=width, head_width=8, head_output=8, **settings)
    slim = Network(settings, Layers(portable=True))
    return slim.clone(widening=widening), slim


def shapes(network):
    return jax.eval_shape(network.init, jax.random.key(0), IMAGES)


@pytest.mark.parametrize("name", SHALLOW)
def test_the_slim_network_equals_the_host_with_the_other_channels_silenced(name, monkeypatch):
    """If coupled layers kept different channels, sums and gates would pair them wrongly."""
    monkeypatch.setitem(ENCODERS, name, SHALLOW[name])
    supernet, slim = networks(name, width=0.5)
    rng, slimming = np.random.default_rng(0), Slimming.of(supernet)
    variables = jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype("f"), shapes(supernet))

    @jax.jit
    def both(variables):
        channels = slimming.choose(variables["params"])
        cut = {kind: slimming.gather(tree, channels) for kind, tree in variables.items()}
        silenced = variables | {"params": masked(slimming, variables["params"], channels)}
        pairs = ((slim, cut), (supernet, silenced), (supernet, variables))
        return [m.apply(v, IMAGES, True, mutable="batch_stats")[0]["post"] for m, v in pairs]

    found, expected, whole = both(variables)
    np.testing.assert_allclose(found, expected, atol=2e-3)
    assert np.abs(found - whole).max() > 0.1


@pytest.mark.parametrize("encoder", ["resnet20", "mobilenet_v3_small"])
def test_the_gathered_weights_have_the_ordinary_networks_shapes(encoder):
    supernet, slim = networks(encoder, widening=1.5)
    slimming = Slimming.of(supernet)
    cut = jax.eval_shape(
        lambda p: slimming.gather(p, slimming.choose(p)), shapes(supernet)["params"]
    )
    assert cut == shapes(slim)["params"]
    if encoder == "resnet20":  # Three residual streams, and the inside of nine blocks.
        assert len(slimming.kept) == 12


def test_the_channels_of_largest_l1_norm_are_kept():
    supernet, _ = networks("small", width=0.125)
    rng = np.random.default_rng(0)
    params = jax.tree.map(
        lambda x: rng.normal(size=x.shape).astype("f"), shapes(supernet)["params"]
    )
    norms = np.abs(params["encoder"]["conv2"]["kernel"]).sum((0, 1, 2))
    chosen = jax.jit(Slimming.of(supernet).choose)(params)["encoder.conv2"]
    assert chosen.tolist() == sorted(np.argsort(-norms)[:8])


class Joining(nn.Module):
    settings: object
    layers: object

    @nn.compact
    def __call__(self, x, train):
        parts = [self.layers.conv(self.settings.channels(4), 1, name=name)(x) for name in "ab"]
        return jax.numpy.concatenate(parts, axis=3).mean((1, 2))


@pytest.mark.parametrize(
    ("encoder", "settings", "message"),
    [
        ("vit_tiny", {"width": 0.05}, "cannot be slimmed.*method.name=xd"),
        ("joining", {}, "joined or reshaped"),
        ("small", {"head": "none"}, "set model.head=mlp"),
    ],
)
def test_what_cannot_be_slimmed_is_refused(encoder, settings, message, monkeypatch):
    monkeypatch.setitem(ENCODERS, "joining", Joining)
    with pytest.raises(JaxclError, match=message):
        Slimming.of(networks(encoder, **settings)[0])


def test_a_run_resumes_exactly_across_a_refresh_and_ships_the_slim_network(tmp_path, tiny):
    settings = tiny | {"method.name": "sacl", "optimizer.learning_rate": 0.3}
    cost = jaxcl.run({}, tmp_path, settings)["cost"]
    unbroken = final_weights(tmp_path)
    assert cost["encoder_parameters"] == 3 * 4 * 9 + (4 * 8 + 8 * 16 + 16 * 16) * 9 + 2 * 44
    assert np.load(tmp_path / "features/test/pre.npy").shape == (13, 16)

    like = jax.eval_shape(initial_weights, jaxcl.load_config({}, settings).model_spec(3, 60), 0)
    early, late = (
        checkpoints.read_item(RunFolder(tmp_path).checkpoints, s, "weights", like).extra
        for s in (2, 4)
    )
    assert (early["age"], late["age"]) == (2, 1)
    assert any((early["channels"][g] != late["channels"][g]).any() for g in late["channels"])
    rewind(tmp_path, 2)
    jaxcl.pretrain({}, tmp_path, settings)
    assert final_weights(tmp_path) == unbroken


def test_flops_are_those_of_the_layers_forward_and_back():
    def flops(method):
        settings = {"method.name": method, "model.head": "linear", "model.head_output": 1}
        config = jaxcl.load_config({}, settings)
        return count_cost(config.step_config(config.model_spec(2, 1), 1, 1), 8)["flops_per_step"]

    layers = [32**2 * 3 * 32, 16**2 * 32 * 64, 8**2 * 64 * 128, 4**2 * 128 * 128]
    first, slim, supernet = 2 * 9 * layers[0], 2 * 9 * sum(layers[1:]), 4 * 2 * 9 * sum(layers[1:])
    assert flops("barlow_twins") == pytest.approx(16 * (2 * first + 3 * slim), rel=0.01)
    assert flops("sacl_xd") == pytest.approx(8 * (9 * first + 4 * (slim + supernet)), rel=0.01)
