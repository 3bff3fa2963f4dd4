"""Each fast form against the plain one, written here with Flax's own layers."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxcl.models import Layers, ModelSettings, Network, conv_norm
from jaxcl.models.batch_norm import BatchNorm
from jaxcl.models.encoders import transformer, vit
from jaxcl.models.kernels import KernelSettings
from jaxcl.models.pooling import indexed_max_pool, max_pool
from jaxcl.runtime.errors import JaxclError

TUNED = KernelSettings(folded_batch_norm=True, indexed_pooling=True, patched_stem=True)


@pytest.fixture(autouse=True)
def fold_small_layers_too(monkeypatch):
    monkeypatch.setattr(conv_norm, "_WORTH_FOLDING", 0)


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(0.3, 1, shape).astype(np.float32)


def assert_same(fast, plain, *inputs, tolerance=2e-4):
    """Compares outputs, statistics and all gradients, at weights of both signs."""
    shapes = jax.eval_shape(plain.init, jax.random.key(0), *inputs)
    assert jax.eval_shape(fast.init, jax.random.key(0), *inputs) == shapes
    draw = np.random.default_rng(0).normal
    variables = jax.tree.map(
        lambda x: draw(0, (x.shape[-1] / x.size) ** 0.5, x.shape).astype("f"), shapes
    )

    def results(module):
        def loss(params, *inputs):
            y, updated = module.apply(variables | {"params": params}, *inputs, mutable=True)
            return jnp.vdot(y, normal(*y.shape)), (y, updated.get("batch_stats"))

        differentiate = jax.grad(loss, range(1 + len(inputs)), has_aux=True)
        (of_params, *of_inputs), (y, stats) = jax.jit(differentiate)(variables["params"], *inputs)
        return y, stats, of_params, of_inputs

    for found, expected in zip(results(fast), results(plain), strict=True):
        found, expected = jax.tree.leaves(found), jax.tree.leaves(expected)
        scale = max((np.abs(leaf).max() for leaf in expected), default=0)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=tolerance * scale, rtol=0)


class Wrapped(nn.Module):
    function: object

    @nn.compact
    def __call__(self, *inputs):
        return self.function(*inputs)


def flax_conv(features, size, stride):
    return nn.Conv(features, (size, size), stride, size // 2, use_bias=False, name="conv")


def flax_norm():
    return nn.BatchNorm(False, momentum=0.9, name="norm")


@pytest.mark.parametrize(
    ("features", "size", "stride", "activate", "adds"),
    [
        (12, 1, 1, nn.relu, True),
        (12, 1, 1, nn.hard_swish, False),
        (12, 1, 2, conv_norm.identity, False),
        (4, 1, 1, nn.silu, False),
        (4, 3, 1, nn.relu, True),
        (4, 3, 2, nn.relu, False),
        (4, 7, 2, conv_norm.identity, False),
    ],
)
def test_a_convolution_with_its_norm(features, size, stride, activate, adds):
    layers, x = Layers(kernels=TUNED), normal(4, 7, 10, 3)

    def fast(x, shortcut=None):
        conv = layers.conv(features, size, stride, name="conv")
        return conv_norm.conv_norm(
            conv, layers.batch_norm(True, name="norm"), x, activate, shortcut
        )

    def plain(x, shortcut=0):
        return activate(flax_norm()(flax_conv(features, size, stride)(x)) + shortcut)

    assert_same(Wrapped(fast), Wrapped(plain), x, *[normal(4, 7, 10, features)] * adds)


def test_a_folded_layer_never_makes_the_product_that_it_normalises():
    def wide_products(kernels):
        layers = Layers(portable=True, kernels=kernels)
        unit = Wrapped(
            lambda x: conv_norm.conv_norm(
                layers.conv(24, 1, name="conv"), layers.batch_norm(True, name="norm"), x
            )
        )
        jaxpr = jax.make_jaxpr(unit.init_with_output)(jax.random.key(0), normal(4, 5, 5, 3))
        sums = [e.invars[0].aval.shape for e in jaxpr.eqns if e.primitive.name == "reduce_sum"]
        return sums.count((100, 24))

    assert (wide_products(KernelSettings()), wide_products(TUNED)) == (2, 0)


@pytest.mark.parametrize("sides", [(8, 8), (7, 10)])
def test_pooling_before_the_norm(sides):
    layers = Layers(kernels=TUNED)
    fast = Wrapped(
        lambda x: conv_norm.norm_relu_pool(layers, layers.batch_norm(True, name="norm"), x)
    )
    plain = Wrapped(lambda x: nn.max_pool(nn.relu(flax_norm()(x)), (3, 3), (2, 2), [(1, 1)] * 2))
    assert_same(fast, plain, normal(3, *sides, 8))


def test_pooling_breaks_ties_as_the_plain_form_does():
    x = np.random.default_rng(0).integers(-1, 2, (2, 9, 6, 3)).astype(np.float32)
    found, expected = (
        jax.jit(lambda x, pool=pool: jax.vjp(pool, x)[1](normal(2, 5, 3, 3))[0])(x)
        for pool in (indexed_max_pool, max_pool)
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("group", [None, 4])
@pytest.mark.parametrize("encoder", ["resnet50", "mobilenet_v3_small"])
@pytest.mark.recipes
def test_a_tuned_network_equals_the_plain_one(encoder, group):
    settings = ModelSettings(
        encoder=encoder, width=0.125, stem="large", head="none", batch_norm_group=group
    )

    def network(kernels):
        layers = Layers("float64", portable=True, kernels=kernels)
        return Wrapped(lambda x: Network(settings, layers, name="network")(x, True)["pre"])

    with jax.enable_x64(True):  # In float32, rounding flips a few of so many ReLUs.
        images = normal(8, 36, 36, 3).astype(np.float64)
        assert_same(network(TUNED), network(KernelSettings()), images, tolerance=1e-3)


def test_each_group_is_normalised_alone_and_the_running_statistics_are_their_mean():
    x, norm = normal(6, 2, 2, 3) + np.arange(6, dtype="f")[:, None, None, None], BatchNorm(True)
    variables = BatchNorm(False).init(jax.random.key(0), x)
    y, stats = BatchNorm(True, group=2).apply(variables, x, mutable="batch_stats")
    alone, each = zip(
        *(norm.apply(variables, x, mutable="batch_stats") for x in np.split(x, 3)), strict=True
    )
    np.testing.assert_allclose(y, np.concatenate(alone), atol=1e-4)
    mean = jax.tree.map(lambda *values: np.mean(values, 0), *each)
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-5), stats, mean)
    with pytest.raises(JaxclError, match="batch_norm_group 4 does not divide 6"):
        BatchNorm(True, group=4).apply(variables, x, mutable="batch_stats")


class PlainBlock(nn.Module):
    @nn.compact
    def __call__(self, x):
        y = nn.Dense(48, name="attn_qkv")(nn.LayerNorm(name="norm1")(x))
        y = nn.dot_product_attention(*jnp.unstack(y.reshape(*x.shape[:2], 3, 2, 8), axis=2))
        x += nn.Dense(16, name="attn_proj")(y.reshape(x.shape))
        y = nn.Dense(64, name="mlp_fc1")(nn.LayerNorm(name="norm2")(x))
        return x + nn.Dense(16, name="mlp_fc2")(nn.gelu(y, approximate=False))


@pytest.mark.parametrize(("padding", "class_only"), [(0, False), (1, False), (1, True)])
def test_a_transformer_block(padding, class_only):
    def fast(x):
        x = jnp.pad(x, [(0, 0), (0, padding), (0, 0)], constant_values=7)
        return vit.Block(Layers(), 2, 5, class_only, name="block")(x)[:, :5]

    plain = Wrapped(lambda x: PlainBlock(name="block")(x)[:, : 1 if class_only else 5])
    assert_same(Wrapped(fast), plain, normal(3, 5, 16))


def test_attention_ignores_absent_keys():
    query, key, value = normal(3, 2, 6, 2, 8)
    present = np.array([[True] * 6, [True, False, True, False, False, False]])
    found = transformer.attend(Layers(), query, key, value, present=present)
    for row, kept in enumerate(present):
        expected = nn.dot_product_attention(query[row], key[row, kept], value[row, kept])
        np.testing.assert_allclose(found[row], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("platform", "capability", "off"),
    [
        ("gpu", "9.0", set()),
        ("gpu", "7.5", {"fused_attention"}),
        ("tpu", "", set(KernelSettings.model_fields)),
        ("cpu", "", set(KernelSettings.model_fields)),
    ],
)
def test_the_device_decides_what_is_left_open(platform, capability, off):
    device = type("Device", (), {"platform": platform, "compute_capability": capability})
    assert {name for name, is_on in KernelSettings().on(device) if not is_on} == off
    chosen = KernelSettings(fused_attention=False, patched_stem=True).on(device)
    assert (chosen.fused_attention, chosen.patched_stem) == (False, True)
