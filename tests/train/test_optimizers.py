import numpy as np
import optax
import pytest

from jaxcl.train.optimizers import OptimizerSettings, learning_rate, make_optimizer

RNG = np.random.default_rng(0)
PARAMS = {"kernel": RNG.normal(size=(4, 3)).astype("f"), "bias": RNG.normal(size=3).astype("f")}
GRADIENTS = [{k: RNG.normal(size=v.shape).astype("f") for k, v in PARAMS.items()} for _ in range(4)]
RATES = [0.1, 0.4, 0.3, 0.05]
KERNELS = {"kernel": True, "bias": False}


def descend(transform_at, gradients=GRADIENTS):
    params, state = PARAMS, transform_at(1.0).init(PARAMS)
    for gradient, rate in zip(gradients, RATES, strict=True):
        updates, state = transform_at(rate).update(gradient, state, params)
        params = optax.apply_updates(params, updates)
    return params


def ours(gradients=GRADIENTS, **settings):
    settings = OptimizerSettings(weight_decay=0.1, **settings)
    return descend(lambda rate: make_optimizer(settings, rate), gradients)


def assert_equal(found, expected):
    for name in PARAMS:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-6)


def test_adamw_and_googles_lars_equal_optaxs():
    assert_equal(ours(), descend(lambda rate: optax.adamw(rate, weight_decay=0.1, mask=KERNELS)))
    expected = descend(lambda rate: optax.lars(rate, 0.1, KERNELS, trust_ratio_mask=KERNELS))
    assert_equal(ours(name="lars", rate_before_momentum=True), expected)
    halves = [{key: value / 2 for key, value in gradient.items()} for gradient in GRADIENTS]
    assert_equal(ours(halves, name="lars", rate_before_momentum=True, gradient_scale=2), expected)


@pytest.mark.parametrize("name", ["sgd", "lars"])
def test_sgd_and_clipped_lars_follow_their_definitions(name):
    params, velocity = dict(PARAMS), dict.fromkeys(PARAMS, 0.0)
    for gradient, rate in zip(GRADIENTS, RATES, strict=True):
        for key, weight in params.items():
            change = gradient[key] + 0.1 * weight * KERNELS[key]
            if name == "lars" and KERNELS[key]:
                change *= min(0.1 * np.linalg.norm(weight) / np.linalg.norm(change) / rate, 1)
            velocity[key] = 0.9 * velocity[key] + change
            params[key] = weight - rate * velocity[key]
    assert_equal(ours(name=name, trust_coefficient=0.1, clip_trust=True), params)


@pytest.mark.parametrize("name", ["sgd", "lars", "adamw"])
@pytest.mark.parametrize("decay_all", [False, True])
def test_with_no_gradient_kernels_shrink_and_biases_stay(name, decay_all):
    zeros = [{key: 0 * value for key, value in PARAMS.items()}] * 4
    params = ours(zeros, name=name, decay_biases_and_norms=decay_all)
    assert (np.abs(params["kernel"]) < np.abs(PARAMS["kernel"])).all()
    assert (params["bias"] == PARAMS["bias"]).all() != decay_all


def test_the_rate_warms_up_then_follows_optaxs_cosine():
    settings = OptimizerSettings(learning_rate=0.2, rate_scaling="linear")
    rates = learning_rate(settings, 512, np.arange(20), 4, 20)
    np.testing.assert_allclose(rates[:4], [0.1, 0.2, 0.3, 0.4], rtol=1e-6)
    np.testing.assert_allclose(rates[4:], optax.cosine_decay_schedule(0.4, 16)(np.arange(16)), 1e-4)
