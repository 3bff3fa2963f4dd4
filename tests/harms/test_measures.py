import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import binomtest, ttest_ind
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix

from benchmarks import calibration
from jaxcl import JaxclError, harms
from jaxcl.harms import estimates
from jaxcl.harms.allocation import cross_predictions
from jaxcl.harms.cells import Cells
from jaxcl.harms.representation import Directions, replicated_distances
from jaxcl.theory import limit_of_blocks, simulate_blocks
from tests import samples


def every_pair(points, labels, self_pairs=True):
    distances = cdist(points, points, "cosine")
    np.fill_diagonal(distances, 0 if self_pairs else np.nan)
    groups = [labels == label for label in np.unique(labels)]
    return np.array([[np.nanmean(distances[a][:, b]) for b in groups] for a in groups])


def cells_of(labels):
    return Cells.of([labels], [list(map(str, np.unique(labels)))], 10, 0)


@pytest.mark.parametrize("self_pairs", [True, False])
def test_mean_distances_equal_the_mean_over_every_pair(self_pairs):
    points, labels = samples.blobs(90)
    names = np.array(["d", "a", "c", "b"])[labels]
    found = harms.mean_distances(points, names, self_pairs=self_pairs)
    np.testing.assert_allclose(found, every_pair(points, names, self_pairs), atol=1e-7)


def test_representation_harm_averages_over_seeds_and_divides_last():
    *encoders, labels = [samples.blobs(60, seed=s)[0] for s in range(4)] + [np.arange(60) % 4 + 7]
    rows = [every_pair(x, labels)[1] for x in encoders]
    found = harms.representation_harm(encoders[0], encoders[2], labels, 8)
    np.testing.assert_allclose(found, rows[0] / rows[2], rtol=1e-6)
    found = harms.representation_harm(encoders[:2], np.stack(encoders[2:]), labels, 8)
    np.testing.assert_allclose(found, (rows[0] + rows[1]) / (rows[2] + rows[3]), rtol=1e-6)


def test_rows_without_a_direction_and_unknown_classes_are_refused():
    points, labels = samples.blobs(20)
    with pytest.raises(JaxclError, match="rare class 9"):
        harms.representation_harm(points, points, labels, 9)
    for value, fault in ((np.nan, "NaN or infinite"), (0, "all zero")):
        points[3] = value
        with pytest.raises(JaxclError, match=f"{fault} in row 3"):
            harms.mean_distances(points, labels)


def test_attribute_pull_is_1_for_additive_directions_and_less_where_classes_merge():
    labels, attributes = np.arange(40) % 2, np.arange(40) // 20
    points = np.eye(4)[labels] + np.eye(4)[2 + attributes]
    assert harms.attribute_pull(points, labels, attributes, 1, 0)[0, 1] == pytest.approx(1)
    points[20:, :2] /= 2
    expected = every_pair(points[20:], labels[20:])[0, 1] / 0.5
    assert harms.attribute_pull(points, labels, attributes, 1, 0)[0, 1] == pytest.approx(expected)


def test_the_effects_are_differences_of_confusion_matrices():
    labels, *guesses = np.random.default_rng(0).integers(3, size=(4, 200))
    neither, encoder, both = (confusion_matrix(labels, g, normalize="true") for g in guesses)
    found = harms.effects(*(harms.confusion_matrix(labels, guess) for guess in guesses))
    np.testing.assert_allclose(found.natural_indirect, encoder - neither)
    np.testing.assert_allclose(found.reverse_natural_direct, encoder - both)
    np.testing.assert_allclose(found.total, both - neither)


def test_the_audits_probe_is_scikit_learns_on_the_other_folds():
    points, labels = samples.blobs(400)
    cells, unit = cells_of(labels), points / np.linalg.norm(points, axis=1, keepdims=True)
    found = cross_predictions(Directions(points), cells, 1e-2, np.random.default_rng(0))
    held = cells.ranks % 4 == 1
    unit = (unit - unit[~held].mean(0)) / np.sqrt(unit[~held].var(0).sum())
    peer = LogisticRegression(alpha=3, tol=1e-8, max_iter=999).fit(unit[~held], labels[~held])
    assert np.mean(found[held] == peer.predict(unit[held])) >= 0.98


def test_replicates_give_the_variance_that_new_samples_show():
    cells = cells_of(np.arange(240) % 4)
    found = np.stack(
        [replicated_distances(Directions(samples.blobs(240, seed=s)[0]), cells) for s in range(300)]
    )
    claimed = np.mean([estimates.example_variance(each) for each in found], axis=0)
    np.testing.assert_allclose(claimed, found[:, 0].var(axis=0), rtol=0.25)


def test_without_noise_from_examples_the_intervals_are_welchs_and_wilsons():
    first, second = np.array([1.0, 2.0, 3.0]), np.array([5.0, 6.0, 7.0])
    sides = [[np.full(41, x) for x in side] for side in (first, second)]
    found = estimates.difference(*sides, lambda x: x, np.array(100)).bounds()
    expected = ttest_ind(first, second, equal_var=False).confidence_interval()
    np.testing.assert_allclose(found, [-4, *expected])
    wilson = binomtest(3, 20).proportion_ci(method="wilson")
    np.testing.assert_allclose(estimates.share_bounds(np.array(0.15), 20), [0.15, *wilson])


@pytest.mark.parametrize("way", calibration.WAYS)
@pytest.mark.parametrize("size", [10, 300])
def test_intervals_cover_and_null_data_seldom_raises_a_finding(way, size):
    found = calibration.calibrate(way, size, 120, allocation=False)
    assert found.pop("false alarms") <= 0.09  # 5%, and the noise of 120 trials.
    assert found.pop("found") >= (0.15 if (way, size) == ("one encoder", 10) else 0.9)
    assert all(0.91 <= coverage <= 0.995 for coverage in found.values())


@pytest.mark.parametrize(
    ("size", "simulated", "limit"),
    [
        (256, (0.54, -0.88, -0.88), (0.541, -0.878, -0.878)),
        (32, (0.81, -0.85, -1.00), (0.813, -0.856, -0.997)),
        (4, (0.91, -0.91, -1.00), (0.911, -0.914, -1.000)),
    ],
)
def test_the_block_model_gives_the_published_cosines(size, simulated, limit):
    sizes, pairs = (size, 256, 256), ((0, 0, 1), (1, 2, 2))
    np.testing.assert_allclose(limit_of_blocks(sizes)[pairs], limit, atol=1e-3)
    np.testing.assert_allclose(simulate_blocks(sizes)[pairs], simulated, atol=0.02)
