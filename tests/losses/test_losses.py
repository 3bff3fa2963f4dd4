import doctest
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

from jaxcl import losses
from jaxcl.losses import contrastive
from jaxcl.runtime.devices import AXIS, make_mesh

RNG = np.random.default_rng(0)
Z1, Z2 = RNG.normal(size=(2, 12, 5)).astype(np.float32)
LABELS = np.array([0, 0, 1, 2, 1, 0, -1, 3, -1, 1, 2, 0])
LOSSES = {
    "nt_xent": lambda a, b, _, **kw: losses.nt_xent(a, b, temperature=0.3, **kw),
    "supcon": functools.partial(losses.supcon, temperature=0.3),
    "spectral": lambda a, b, _, **kw: losses.spectral(a, b, **kw),
    "info_nce": lambda a, b, _, **kw: losses.info_nce(a, b, temperature=0.3, **kw),
    "barlow_twins": lambda a, b, _, **kw: losses.barlow_twins(a, b, **kw),
    "wide_barlow_twins": lambda a, b, _, **kw: losses.barlow_twins(
        jnp.tile(a, 3), jnp.tile(b, 3), **kw
    ),
    "vicreg": lambda a, b, _, **kw: losses.vicreg(a, b, **kw),
    "negative_cosine": lambda a, b, _, **kw: losses.negative_cosine(a, b, **kw),
    "negative_log": lambda a, b, _, **kw: losses.negative_log(a, b, **kw),
    "cross_entropy": lambda a, b, labels, **kw: losses.cross_entropy(a * b, labels, **kw),
}


def contrastive_by_definition(z1, z2, labels, temperature):
    z = np.concatenate([z1, z2]).astype(np.float64)
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    count, terms = len(z1), []
    for i in range(2 * count):
        others = [j for j in range(2 * count) if j != i]
        denominator = sum(math.exp(z[i] @ z[j] / temperature) for j in others)
        label = labels[i % count]
        positives = [j for j in others if j % count == i % count or labels[j % count] == label >= 0]
        shares = [math.exp(z[i] @ z[j] / temperature) / denominator for j in positives]
        terms.append(-np.mean(np.log(shares)))
    return np.reshape(terms, (2, count)).mean(0)


def test_nt_xent_and_supcon_equal_their_definitions():
    expected = contrastive_by_definition(Z1, Z2, np.full(12, -1), 0.3)
    np.testing.assert_allclose(losses.nt_xent_per_example(Z1, Z2, temperature=0.3), expected, 1e-5)
    assert LOSSES["nt_xent"](Z1, Z2, None) == pytest.approx(expected.mean(), 1e-5)
    expected = contrastive_by_definition(Z1, Z2, LABELS, 0.3).mean()
    assert LOSSES["supcon"](Z1, Z2, LABELS) == pytest.approx(expected, 1e-5)


def test_spectral_equals_its_definition():
    products = Z1.astype(np.float64) @ Z2.T
    expected = -2 * np.diag(products).mean() + (products[~np.eye(12, dtype=bool)] ** 2).mean()
    assert losses.spectral(Z1, Z2) == pytest.approx(expected, 1e-5)


def test_cross_entropy_leaves_out_missing_labels():
    shares = np.exp(Z1) / np.exp(Z1).sum(1, keepdims=True)
    expected = -np.log(shares[np.arange(12), LABELS])[LABELS >= 0].mean()
    assert losses.cross_entropy(Z1, LABELS) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("mapping", ["shard_map", "pmap"])
def test_loss_and_gradient_are_equal_on_1_and_4_devices(name, mapping):
    weights = RNG.normal(size=(5, 5)).astype(np.float32)

    def differentiate(z1, z2, labels, axis_name):
        def loss(weights):
            return LOSSES[name](z1 @ weights, z2 @ weights, labels, axis_name=axis_name)

        value, gradient = jax.value_and_grad(loss)(weights)
        return value[None], (jax.lax.pmean(gradient, axis_name) if axis_name else gradient)[None]

    expected = jax.jit(functools.partial(differentiate, axis_name=None))(Z1, Z2, LABELS)
    mapped, rows = functools.partial(differentiate, axis_name=AXIS), PartitionSpec(AXIS)
    if mapping == "pmap":
        shards = [x.reshape(4, 3, *x.shape[1:]) for x in (Z1, Z2, LABELS)]
        found = jax.pmap(mapped, AXIS)(*shards)
    else:
        mapped = jax.shard_map(
            mapped, mesh=make_mesh(), in_specs=rows, out_specs=rows, check_vma=False
        )
        found = jax.jit(mapped)(Z1, Z2, LABELS)
    for on_each_device, on_one in zip(found, expected, strict=True):
        for on_device in np.asarray(on_each_device):
            np.testing.assert_allclose(on_device.squeeze(), on_one[0], rtol=1e-4, atol=1e-5)


def test_one_hot_pairs_on_4_devices_give_the_closed_form():
    z = np.eye(8, dtype=np.float32).reshape(4, 2, 8)
    found = jax.pmap(functools.partial(losses.nt_xent, temperature=0.5, axis_name="i"), "i")(z, z)
    np.testing.assert_allclose(found, math.log(1 + 14 * math.exp(-2)), 1e-6)


@pytest.mark.parametrize("name", ["nt_xent", "supcon", "info_nce"])
def test_blocks_of_rows_give_the_plain_loss_and_gradient(name, monkeypatch):
    def differentiate():
        return jax.jit(jax.value_and_grad(lambda z: LOSSES[name](*z, LABELS)))(np.stack([Z1, Z2]))

    plain = differentiate()
    monkeypatch.setattr(contrastive, "MAX_SIMILARITIES", 24 * 5)  # 5 does not divide 24.
    for found, expected in zip(differentiate(), plain, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7)


def test_32768_pairs_need_under_a_gibibyte():
    z = jax.ShapeDtypeStruct((32768, 128), jnp.float32)
    function = jax.value_and_grad(functools.partial(losses.nt_xent, temperature=0.1), (0, 1))
    memory = jax.jit(function).lower(z, z).compile().memory_analysis()
    used = memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes
    assert used < 2**30


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_large_half_precision_embeddings_stay_finite_at_a_low_temperature(dtype):
    z1, z2 = jnp.asarray(Z1 * 1e4, dtype), jnp.asarray(Z2 * 1e4, dtype)
    found = losses.nt_xent(z1, z2, temperature=0.01)
    rounded = [np.asarray(z, np.float64) for z in (z1, z2)]
    assert found == pytest.approx(contrastive_by_definition(*rounded, [-1] * 12, 0.01).mean(), 1e-4)


@pytest.mark.parametrize("name", LOSSES)
def test_awkward_batches_have_finite_gradients(name):
    differentiate = jax.jit(jax.value_and_grad(LOSSES[name], (0, 1)))
    with_zero_row = np.where(np.arange(12)[:, None] == 3, 0, Z1)
    for z1, z2 in [(with_zero_row, Z2), (0 * Z1, 0 * Z1), (0 * Z1 + 1, 0 * Z1 + 1)]:
        for labels in (LABELS, 0 * LABELS, np.arange(12) % 5, 0 * LABELS - 1):
            assert all(np.isfinite(x).all() for x in jax.tree.leaves(differentiate(z1, z2, labels)))


def test_views_of_different_shapes_are_refused():
    with pytest.raises(AssertionError, match="shape"):
        losses.nt_xent(Z1, Z2[:5], temperature=0.1)


def test_the_example_in_the_docstring_holds():
    assert doctest.testmod(contrastive) == (0, 1)


@pytest.mark.torch
def test_nt_xent_equals_lightlys():
    import torch
    from lightly.loss import NTXentLoss

    z1 = torch.tensor(Z1, requires_grad=True)
    theirs = NTXentLoss(0.3)(z1, torch.tensor(Z2))
    theirs.backward()
    value, gradient = jax.value_and_grad(LOSSES["nt_xent"])(Z1, Z2, None)
    assert value == pytest.approx(theirs.item(), 1e-5)
    np.testing.assert_allclose(gradient, z1.grad, atol=1e-6)
