import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcl
from jaxcl import losses
from jaxcl.methods import METHODS, Batch, Weights
from jaxcl.methods.model import initial_weights
from jaxcl.models import Layers
from tests import samples

RNG = np.random.default_rng(0)
BATCH = Batch([np.zeros((1, 1))] * 2, None, None, None, None)


def correlations(u, v):
    return np.corrcoef(u.T, v.T)[: u.shape[1], u.shape[1] :]


def twins(u, v, diagonal=1):
    c = correlations(u, v)
    return diagonal * np.sum((1 - np.diag(c)) ** 2) + 0.0051 * (
        np.sum(c**2) - np.sum(np.diag(c) ** 2)
    )


def negative_log(z, t):
    z, t = ((x - x.mean(0)) / x.std(0) for x in (z, t))
    return np.mean(np.sum(-t * (z - np.log(np.exp(z).sum(1, keepdims=True))), axis=1))


@pytest.mark.parametrize("shape", [(12, 5), (6, 20)])
def test_barlow_twins_and_vicreg_equal_their_definitions(shape):
    u, v = RNG.normal(1, 0.7, (2, *shape)).astype("f")
    assert losses.barlow_twins(u, v) == pytest.approx(twins(u, v), 1e-4)
    expected = 25 * np.mean((u - v) ** 2)
    for covariance in (np.cov(u.T), np.cov(v.T)):
        expected += 12.5 * np.maximum(1 - np.sqrt(np.diag(covariance) + 1e-4), 0).mean()
        expected += 2 * np.sum(np.triu(covariance, 1) ** 2) / shape[1]
    assert losses.vicreg(u, v) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("name", ["sacl", "sacl_xd", "sacl_log"])
def test_slimmed_losses_send_each_view_through_the_branch_that_the_formulas_say(name):
    extra = {"sacl_xd": {"alpha": 0.6, "diagonal_weight": 0.5}, "sacl_log": {"gamma": 0.3}}
    settings = {f"method.{key}": value for key, value in extra.get(name, {}).items()}
    spec = jaxcl.load_config({}, samples.TINY | settings | {"method.name": name}).model_spec(2, 1)
    host, method = spec.network(Layers(portable=True)), spec.method
    views = list(RNG.random((2, 8, 8, 8, 3), np.float32))

    @jax.jit
    def evaluate(weights):
        batch = Batch(views, None, None, jax.random.split(jax.random.key(0), 8), None)
        branches = (host, weights.variables), method.embed(host, weights)
        passes = [m.apply(v, x, True, mutable=True) for m, v in branches for x in views]
        return method.loss(host, weights, batch), [p[0]["post"] for p in passes], passes[3][1]

    (loss, outcome), (za, tb, ta, zb), updated = jax.device_get(evaluate(initial_weights(spec, 0)))
    expected = {
        "sacl": twins(za, zb),
        "sacl_xd": 0.6 * twins(za, zb) + 0.2 * (twins(za, ta, 0.5) + twins(zb, tb, 0.5)),
        "sacl_log": twins(za, zb) + 0.15 * (negative_log(za, ta) + negative_log(zb, tb)),
    }
    assert loss == pytest.approx(expected[name], 1e-3)
    # After a refresh, the slim network's statistics are the new batch's alone.
    mean = updated["batch_stats"]["encoder"]["bn2"]["mean"] / 0.1
    np.testing.assert_allclose(
        outcome.extra["batch_stats"]["encoder"]["bn2"]["mean"], mean, atol=1e-5
    )


def test_teachers_and_targets_get_no_gradient():
    z = list(RNG.normal(size=(4, 8, 5)).astype("f"))
    xd, siam = METHODS["xd"](name=""), METHODS["simsiam"](name="")
    views = [{"prediction": z[0], "post": z[1]}, {"prediction": z[2], "post": z[3]}]
    assert not np.any(jax.grad(lambda t: xd.distil(z[:2], t, BATCH))(z[2:]))
    found = jax.grad(siam.objective)(views, BATCH)
    assert all(view["prediction"].any() and not view["post"].any() for view in found)


@pytest.mark.parametrize(("progress", "decay"), [(0, 0.99), (0.5, 0.995), (1, 1)])
def test_the_targets_decay_rises_to_1_along_a_cosine(progress, decay):
    weights = Weights(
        {"encoder": jnp.zeros(()), "predictor": jnp.zeros(())}, {}, {"encoder": jnp.ones(())}
    )
    assert METHODS["byol"](name="").after_step(weights, progress) == {
        "encoder": pytest.approx(decay)
    }


@pytest.mark.torch
@pytest.mark.parametrize("shape", [(12, 5), (6, 20)])
@pytest.mark.parametrize("name", ["barlow_twins", "vicreg", "byol", "simsiam", "moco_v3", "simcse"])
def test_loss_and_gradient_equal_lightlys(name, shape):
    import torch
    from lightly import loss as theirs

    arrays = RNG.normal(0.3, 0.7, (4, *shape)).astype("f")
    tensors = torch.tensor(arrays, requires_grad=True)
    z1, z2, p1, p2 = tensors
    cosine = theirs.NegativeCosineSimilarity()

    def pick(queries, keys, temperature):
        # With a memory bank, lightly scores a query against its key and the bank: here, the others.
        def one(row):
            criterion = theirs.NTXentLoss(temperature, memory_bank_size=(len(keys) - 1, shape[1]))
            others = torch.nn.functional.normalize(keys[torch.arange(len(keys)) != row])
            criterion.memory_bank.forward = lambda output, update: (output, others.T)
            return criterion(queries[row : row + 1], keys[row : row + 1])

        return sum(map(one, range(len(keys)))) / len(keys)

    expected = {
        "barlow_twins": lambda: theirs.BarlowTwinsLoss(0.0051)(z1, z2),
        "vicreg": lambda: theirs.VICRegLoss()(z1, z2),
        "byol": lambda: 4 + 2 * (cosine(p1, z2.detach()) + cosine(p2, z1.detach())),
        "simsiam": lambda: (cosine(p1, z2.detach()) + cosine(p2, z1.detach())) / 2,
        "moco_v3": lambda: 0.4 * (pick(p1, z2.detach(), 0.2) + pick(p2, z1.detach(), 0.2)),
        "simcse": lambda: pick(z1, z2, 0.05),
    }[name]()
    expected.backward()

    def ours(z):
        method = METHODS[name](name=name)
        views = [{"post": z[n], "prediction": z[n + 2]} for n in (0, 1)]
        return method.objective(views, BATCH)

    value, gradient = jax.value_and_grad(ours)(arrays)
    assert value == pytest.approx(expected.item(), 1e-4)
    np.testing.assert_allclose(gradient, tensors.grad, atol=2e-5, rtol=1e-4)
