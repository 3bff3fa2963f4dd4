import flax.linen as nn
import jax
import numpy as np
import pytest

from jaxcl.models import Layers, ModelSettings, Network
from jaxcl.models.batch_norm import BatchNorm
from jaxcl.models.encoders.resnet import ResNet
from jaxcl.models.heads import reweight


def shapes(size=32, **settings):
    network = Network(ModelSettings(**settings))
    images = np.zeros((2, size, size, 3), np.float32)
    return jax.eval_shape(network.init_with_output, jax.random.key(0), images)


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


@pytest.mark.parametrize(
    ("encoder", "size", "width", "parameters"),
    [  # torchvision's published counts, less its classifier of 1,000 classes.
        ("resnet18", 224, 512, 11_689_512 - 513_000),
        ("resnet34", 224, 512, 21_797_672 - 513_000),
        ("resnet50", 224, 2048, 25_557_032 - 2_049_000),
        ("resnet18", 32, 512, 11_689_512 - 513_000 - (49 - 9) * 3 * 64),
        ("resnet20", 32, 64, 272_474 - 650),  # With projection shortcuts.
    ],
)
def test_resnets_have_the_published_sizes(encoder, size, width, parameters):
    outputs, variables = shapes(size, encoder=encoder)
    assert outputs["pre"].shape == (2, width)
    assert count(variables["params"]["encoder"]) == parameters


@pytest.mark.parametrize(
    ("settings", "widths", "parameters"),
    [
        ({"head": "none"}, {"post": 64}, 0),
        ({"head": "reweight"}, {"post": 64}, 0),
        ({"head": "linear"}, {"post": 5}, 64 * 5 + 5),
        ({"head_batch_norm": "none"}, {"head1": 7, "post": 5}, 65 * 7 + 8 * 5),
        ({"head_batch_norm": "all"}, {"head1": 7, "post": 5}, 66 * 7 + 9 * 5),
        ({"head_depth": 3}, {"head1": 7, "head2": 7, "post": 5}, 66 * 7 + 9 * 7 + 8 * 5),
    ],
)
def test_heads_have_the_layers_asked_for(settings, widths, parameters):
    outputs, variables = shapes(width=0.5, head_width=7, head_output=5, **settings)
    assert {name: output.shape[1] for name, output in outputs.items()} == {"pre": 64} | widths
    assert count(variables["params"].get("head")) == parameters


def test_reweighting_divides_by_powers_of_kappa_without_overflow():
    found = reweight(np.ones((1, 2048), np.float32), 1.5)[0]
    np.testing.assert_allclose(found, 1.5 ** -np.arange(2048.0), rtol=1e-4, atol=1e-30)


@pytest.mark.parametrize("train", [True, False])
def test_batch_norm_equals_flaxs(train):
    rng = np.random.default_rng(0)
    x = rng.normal(2, 3, (6, 4, 4, 5)).astype(np.float32)
    ours, theirs = BatchNorm(train), nn.BatchNorm(not train, momentum=0.9)
    variables = theirs.init(jax.random.key(0), x)
    variables = jax.tree.map(lambda v: rng.uniform(0.5, 2, v.shape).astype(np.float32), variables)

    def results(module):
        def loss(variables, x):
            y, updated = module.apply(variables, x, mutable="batch_stats")
            return (y**3).mean(), (y, updated)

        return jax.tree.leaves(jax.jit(jax.grad(loss, (0, 1), has_aux=True))(variables, x))

    for found, expected in zip(results(ours), results(theirs), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_batch_statistics_are_global_when_shards_differ():
    shards = np.random.default_rng(0).normal(size=(4, 3, 2)) + 10 * np.arange(4)[:, None, None]
    shards = shards.astype(np.float32)
    module, rows = BatchNorm(True, "i"), shards.reshape(12, 2)
    variables = BatchNorm(False).init(jax.random.key(0), rows)
    y, updated = jax.pmap(lambda x: module.apply(variables, x, mutable="batch_stats"), "i")(shards)
    expected = (rows - rows.mean(0)) / rows.std(0)
    np.testing.assert_allclose(np.asarray(y).reshape(12, 2), expected, atol=1e-4)
    np.testing.assert_allclose(updated["batch_stats"]["mean"], [0.1 * rows.mean(0)] * 4, rtol=1e-5)


def test_rematerialisation_changes_neither_weights_nor_gradients():
    images = np.random.default_rng(0).random((2, 8, 8, 3), np.float32)

    def gradient(remat):
        model = ResNet(ModelSettings(width=0.1, remat=remat), Layers(), depths=(1, 1))

        def differentiate():
            variables = model.init(jax.random.key(0), images, False)
            return jax.grad(lambda v: model.apply(v, images, True, mutable=True)[0].std())(
                variables
            )

        assert ("prevent_cse" in str(jax.make_jaxpr(differentiate)())) == remat
        return jax.jit(differentiate)()["params"]

    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), *map(gradient, (0, 1)))
