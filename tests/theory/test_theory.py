import doctest
import json

import jax
import numpy as np
import pytest
from scipy.optimize import minimize

import jaxcl
from jaxcl import losses, theory
from jaxcl.cli import main
from jaxcl.theory import closed_form, nonlinear
from jaxcl.theory.linear import sample_views

PHI = np.array([1, 2, 0.5, 1.5, 0.3, 1])
ALPHA = np.array([0, 0.2, 0.1, 0.4, 0.3, 0.7])
SIGMA = 0.4


def population_loss(weights):
    """The spectral loss of z = W x, from the views' second moments."""
    between, within = np.diag(((1 - ALPHA) * PHI) ** 2), np.diag(PHI**2 + SIGMA**2)
    return -2 * np.trace(weights @ between @ weights.T) + np.sum(
        (weights @ within @ weights.T) ** 2
    )


def test_beta_and_gamma_equal_reference_values():
    beta, gamma = (function(PHI, ALPHA, SIGMA) for function in (theory.beta, theory.gamma))
    np.testing.assert_allclose(beta, [0.8621, 0.6154, 0.4939, 0.3361, 0.1764, 0.0776], atol=5e-5)
    np.testing.assert_allclose(gamma, [0.9285, 0.6202, 1.0476, 0.6111, 0.9165, 0.5085], atol=5e-5)
    assert doctest.testmod(closed_form) == (0, 2)


@pytest.mark.parametrize(("rank", "least"), [(2, -1.121861), (3, -1.365801), (4, -1.478764)])
def test_the_predicted_weights_minimise_the_population_loss(rank, least):
    start = 0.3 * np.random.default_rng(0).normal(size=rank * 6)
    found = minimize(lambda w: population_loss(w.reshape(rank, 6)), start, tol=1e-10)
    assert found.fun == pytest.approx(least, abs=1e-6)
    _, post = theory.feature_weights(PHI, ALPHA, SIGMA, rank)
    np.testing.assert_allclose(np.linalg.norm(found.x.reshape(rank, 6), axis=0), post, atol=1e-3)


def test_sampled_views_and_the_librarys_loss_give_the_population_loss():
    weights = 0.4 * np.random.default_rng(0).normal(size=(3, 6))
    _, views = sample_views(jax.random.key(0), PHI, ALPHA, SIGMA, 400_000)
    found = losses.spectral(*(np.asarray(views) @ weights.T))
    assert found == pytest.approx(population_loss(weights), rel=0.02)


def test_the_indicator_by_hand():
    # The weights' squares are 1 and 1/4, so the other feature's energy ratio is 4 or 1/4.
    numbers = ([1, 1, 1], [0, 0.75, 0.9], 0, 2)
    assert theory.layer_indicator(*numbers, target=1, strengths=[2, 1, 1]) == 4 * (4 - 16)
    assert theory.layer_indicator(*numbers, target=0) == 1 / 4 - 1 / 16
    with pytest.raises(ValueError, match="not learned"):
        theory.layer_indicator(*numbers, target=2)
    with pytest.raises(ValueError, match="alpha"):
        theory.feature_weights([1], [1.5], 0, 1)


@pytest.mark.recipes
def test_the_command_finds_what_the_theory_says(tmp_path, capsys):
    assert main(["theory", "--workdir", str(tmp_path), "--seed", "1"]) == 0
    assert "too strong" in capsys.readouterr().out
    results = json.loads((tmp_path / "theory.json").read_text())
    for case in results["linear"].values():
        assert case["largest_error"] < 0.03
        best, *_, worst = case["probes"]
        assert best["indicator"] > 0 > best["pre_less_post"]["interval"][1]
        assert worst["indicator"] < 0 < worst["pre_less_post"]["interval"][0]
    for run in results["nonlinear"].values():
        (_, unwanted_before), (wanted_after, unwanted_after) = run["pre"][-1], run["post"][-1]
        assert unwanted_after < 1e-3 < nonlinear.START_BIAS**0.5 < unwanted_before
        assert wanted_after > 0.1  # SupCon normalises, so it has no need to grow it.
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 4


def test_another_report_is_not_overwritten(copy_of_run):
    with pytest.raises(jaxcl.JaxclError, match="belongs to other work"):
        jaxcl.check_theory(copy_of_run)
