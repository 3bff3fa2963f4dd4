import numpy as np
import pytest

import jaxcl
from jaxcl.data import load_dataset
from jaxcl.data.order import Order
from jaxcl.runtime.devices import make_mesh
from jaxcl.train.plan import make_plan
from jaxcl.train.rarity import crowding


def seen(tiny, **sampling):
    config = jaxcl.load_config({}, tiny | {f"sampling.{k}": v for k, v in sampling.items()})
    dataset = load_dataset(config.data)
    return make_plan(config, dataset, make_mesh()).order, dataset.train.columns


@pytest.mark.parametrize(
    ("sampling", "counts"),
    [
        ({"keep": [("green", 0.25)]}, [20, 5, 20]),
        ({"keep": [("green", 1e-6)]}, [20, 1, 20]),
        ({"keep": [("half=1", 0.5), ("blue & Half=0", 0.1)]}, [15, 15, 6]),
        ({"long_tail": 4}, [20, 10, 5]),
    ],
)
def test_a_skewed_run_sees_the_shares_asked_for(tiny, sampling, counts):
    order, columns = seen(tiny, **sampling)
    assert np.bincount(columns["label"][order.rows]).tolist() == counts


def test_balancing_by_group_undoes_a_skew(tiny):
    order, columns = seen(tiny, keep=[("red", 0.1)], balance_by="label", power=1)
    shares = np.bincount(columns["label"][order.batches(0, 200).ravel()]) / 3200
    np.testing.assert_allclose(shares, 1 / 3, atol=0.02)


def test_a_weighted_epoch_holds_each_row_its_share_of_times():
    weights = np.random.default_rng(0).exponential(size=40)
    for epoch in range(5):
        counts = np.bincount(Order(np.arange(40), 8, 0, weights).epoch(epoch).ravel(), minlength=40)
        assert np.abs(counts - 40 * weights / weights.sum()).max() < 1


def test_crowding_is_the_size_of_a_tight_cluster():
    clusters = np.repeat([0, 1, 2], [200, 200, 10])
    points = np.eye(3)[clusters] + 1e-3 * np.random.default_rng(0).normal(size=(410, 3))
    np.testing.assert_allclose(crowding(points), np.bincount(clusters)[clusters], rtol=0.02)
