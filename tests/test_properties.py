"""What must hold for any input, tried on seeded random ones of a few shapes."""

import jax
import numpy as np
import pytest
from scipy.stats import ortho_group

from jaxcl import harms, losses
from jaxcl.augment import ViewSettings, make_views, row_keys
from jaxcl.data.order import Order
from jaxcl.data.splits import hold_out
from jaxcl.data.subsets import thin
from tests.losses.test_losses import LOSSES

GENERATORS = [np.random.default_rng(seed) for seed in range(25)]


@pytest.mark.parametrize("name", LOSSES)
def test_no_loss_depends_on_the_order_of_the_batch(name):
    loss = jax.jit(LOSSES[name])
    for rng in GENERATORS:
        z1, z2 = rng.normal(size=(2, 12, 5)).astype("f") * 10 ** rng.uniform(-1, 1)
        labels, order = rng.integers(-1, 5, 12), rng.permutation(12)
        expected = pytest.approx(float(loss(z1, z2, labels)), rel=1e-3, abs=1e-4)
        assert loss(z1[order], z2[order], labels[order]) == expected


def test_losses_keep_their_own_symmetries():
    contrast = jax.jit(lambda a, b: losses.nt_xent(a, b, temperature=0.2))
    twins = jax.jit(losses.barlow_twins)
    for rng in GENERATORS:
        z1, z2 = rng.normal(size=(2, 12, 5))
        turn, lengths = ortho_group.rvs(5, random_state=rng), rng.uniform(0.1, 9, (12, 1))
        assert contrast(lengths * z2 @ turn, z1 @ turn) == pytest.approx(
            float(contrast(z1, z2)), 1e-4
        )
        assert twins(z2 * lengths[:5].T + 3, z1) == pytest.approx(float(twins(z1, z2)), 1e-3)
        assert 0 <= contrast(z1, z1) <= contrast(z1, z2)


def test_views_stay_in_range_and_depend_only_on_their_own_image_and_key():
    wild = ViewSettings(
        crop_area=(0.01, 1), brightness=2, hue=0.5, blur_probability=0.5, solarise_probability=0.3
    )
    view = jax.jit(lambda images, keys, aspects: make_views(images, keys, wild, 6, aspects))
    for seed, rng in enumerate(GENERATORS):
        images = rng.integers(0, 256, (8, 5, 11, 3), np.uint8)
        images[0] = rng.choice([0, 255])
        keys = row_keys(seed, 0, np.arange(8))
        aspects = 30 ** rng.uniform(-1, 1, 8)
        order = rng.permutation(8)
        found = np.asarray(view(images, keys, aspects))
        assert found.min() >= -1e-5 and found.max() <= 1 + 1e-5
        assert np.ptp(found[0]) < 1e-4
        np.testing.assert_allclose(
            view(images[order], keys[order], aspects[order]), found[order], atol=1e-6
        )


def test_sampling_keeps_every_class_and_never_repeats_or_splits_what_it_should_not():
    for seed, rng in enumerate(GENERATORS):
        count = rng.integers(20, 200)
        labels, shares = rng.integers(5, size=count), rng.uniform(0.001, 1, 5)
        kept, sizes = thin(shares[labels], labels, rng), np.bincount(labels, minlength=5)
        expected = np.where(sizes, np.maximum(1, np.round(shares * sizes)), 0)
        np.testing.assert_array_equal(np.bincount(labels[kept], minlength=5), expected)

        epoch = Order(np.arange(count), rng.integers(2, 20), seed).epoch(rng.integers(9))
        assert len(np.unique(epoch)) == epoch.size > count - epoch.shape[1]
        digests = 100 * labels + rng.integers(30, size=count)
        held = hold_out(labels, digests, rng.uniform(0.05, 0.95), seed)
        assert not set(digests[held]) & set(digests[~held])
        assert set(labels[~held]) == set(labels)


def test_representation_harm_ignores_order_length_and_rotation_and_inverts_with_the_sides():
    for rng in GENERATORS:
        count, width = rng.integers(12, 80), rng.integers(2, 9)
        skewed, balanced = rng.normal(1, 1, (2, count, width))
        labels, order = np.arange(count) % 4, rng.permutation(count)
        found = harms.representation_harm(skewed, balanced, labels, 2)
        moved = rng.uniform(0.1, 9, (count, 1)) * skewed @ ortho_group.rvs(width, random_state=rng)
        again = harms.representation_harm(moved[order], balanced[order], labels[order], 2)
        np.testing.assert_allclose(again, found)
        np.testing.assert_allclose(
            harms.representation_harm(balanced, skewed, labels, 2), 1 / found
        )


def test_a_group_of_one_has_distances_to_others_and_none_to_itself():
    found = harms.mean_distances(np.eye(3), [0, 0, 1], self_pairs=False)
    np.testing.assert_allclose(found, [[1, 1], [1, np.nan]])
