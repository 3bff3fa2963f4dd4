import functools
import re
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcl
from jaxcl.data.feed import Resident
from jaxcl.methods import METHODS
from jaxcl.methods.simclr import SimCLR
from jaxcl.runtime import devices
from jaxcl.train import build_step, device_step, initial_state
from jaxcl.train.plan import check_batch
from tests import samples

IMAGES, LABELS = samples.coloured(32)
DATA = Resident({"image": IMAGES, "aspect": np.ones(32, "f"), "label": LABELS.astype("i")})
ROWS = np.random.default_rng(0).permutation(32).astype("i").reshape(2, 16)
# With these, one update is minus the gradient, so a gradient that is too large shows.
PLAIN = {"name": "sgd", "learning_rate": 1.0, "momentum": 0.0, "weight_decay": 0.0}
SELF_CONTAINED = [name for name in METHODS if name != "distill"]  # That one needs a teacher.


def slow_except(names, *quick):
    return [n if n in quick else pytest.param(n, marks=pytest.mark.recipes) for n in names]


def make_step_config(total_steps=4, **overrides):
    plain = {f"optimizer.{key}": value for key, value in PLAIN.items()}
    experiment = jaxcl.load_config({}, samples.TINY | plain | overrides)
    return experiment.step_config(experiment.model_spec(3, 32), total_steps, steps_per_epoch=2)


def mesh_of(count):
    return devices.make_mesh(devices.DeviceSettings(count=count))


def take_steps(step_config, rows, count=1, precision="float32", fused=1, state=None):
    mesh = mesh_of(count)
    state, data, step_config = devices.replicate(
        (state or initial_state(step_config), DATA, step_config), mesh
    )
    step, history = build_step(mesh, precision, fused), []
    for indices in rows.reshape(-1, fused, rows.shape[-1]):
        state, metrics = step(state, data, devices.shard(indices, mesh, 1), step_config)
        history.append(metrics)
    return state, jax.tree.map(lambda *values: np.concatenate(values), *history)


def assert_close(found, expected, atol=2e-5):
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=atol), found, expected
    )


@pytest.mark.parametrize(
    "method", slow_except(SELF_CONTAINED, "simclr", "vicreg", "byol", "supcon")
)
def test_losses_rates_gradients_and_statistics_are_equal_on_1_and_4_devices(method):
    step_config = make_step_config(**{"method.name": method, "optimizer.rate_scaling": "none"})
    one, four = (take_steps(step_config, ROWS[:1], count) for count in (1, 4))
    assert_close(four, one)
    for leaf in jax.tree.leaves(four[0]):
        assert len({np.asarray(shard.data).tobytes() for shard in leaf.addressable_shards}) == 1
    moved = jax.tree.map(
        np.subtract, one[0].weights.params, initial_state(step_config).weights.params
    )
    assert all(np.abs(leaf).max() > 1e-4 for leaf in jax.tree.leaves(moved["encoder"]))


@pytest.mark.parametrize("tuned", [False, True])
def test_grouped_batch_norm_is_equal_on_1_and_4_devices_and_differs_from_global(tuned):
    settings = {"optimizer.rate_scaling": "none", "kernels.folded_batch_norm": tuned}
    step_config = make_step_config(**settings, **{"model.batch_norm_group": 4})
    one, four = (take_steps(step_config, ROWS[:1], count) for count in (1, 4))
    assert_close(four, one)
    _, whole = take_steps(make_step_config(**settings), ROWS[:1])
    assert abs(whole["loss"] - one[1]["loss"]) > 1e-3


@pytest.mark.parametrize("method", slow_except(["simclr", "boosted", "byol"], "simclr"))
def test_many_views_of_two_sizes_are_equal_on_1_and_4_devices(method):
    local = {"views.local.size": 4, "views.local.count": 2}
    step_config = make_step_config(
        **local, **{"method.name": method, "optimizer.learning_rate": 0.1}
    )
    one, four = (take_steps(step_config, ROWS[:1], count) for count in (1, 4))
    assert_close(four, one)


def test_a_batch_must_hold_whole_groups_on_each_device():
    experiment = jaxcl.load_config({}, samples.TINY | {"model.batch_norm_group": 8})
    check_batch(experiment, mesh_of(2))
    with pytest.raises(jaxcl.JaxclError, match=r"whole groups of 8 .*try 32"):
        check_batch(experiment, mesh_of(4))


def test_the_step_under_a_plain_pmap_equals_the_step_on_one_device():
    step_config = make_step_config(**{"optimizer.rate_scaling": "linear"})
    step = jax.pmap(device_step, axis_name="batch", in_axes=(None, None, 0, None), out_axes=None)
    state, metrics = step(initial_state(step_config), DATA, ROWS[0].reshape(4, 4), step_config)
    assert metrics["learning_rate"] == pytest.approx(16 / 256)
    expected, expected_metrics = take_steps(step_config, ROWS[:1])
    assert_close((state, metrics["loss"]), (expected, expected_metrics["loss"][0]))


def test_two_steps_a_dispatch_equal_one():
    assert_close(
        take_steps(make_step_config(), ROWS, fused=2), take_steps(make_step_config(), ROWS), 2e-4
    )


def test_the_state_is_donated_and_numbers_need_no_new_compilation():
    mesh = mesh_of(1)
    state = devices.replicate(initial_state(make_step_config()), mesh)
    _, first = take_steps(make_step_config(), ROWS[:1], state=state)
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(state.weights))
    programs = build_step(mesh, "float32", 1)._cache_size()
    numbers = {"seed": 3, "method.temperature": 0.7, "model.kappa": 2, "optimizer.weight_decay": 1}
    _, second = take_steps(make_step_config(9, **numbers), ROWS[:1])
    assert build_step(mesh, "float32", 1)._cache_size() == programs
    assert first["loss"] != second["loss"]


def test_choosing_channels_again_needs_no_new_compilation():
    step_config, step = (
        make_step_config(**{"method.name": "sacl"}),
        build_step(mesh_of(1), "float32", 1),
    )
    state, _ = take_steps(step_config, ROWS[:1])
    first, programs = jax.device_get(state.weights.extra["channels"]), step._cache_size()
    state, _ = take_steps(step_config, ROWS, state=state)  # The second of these starts an epoch.
    assert any((state.weights.extra["channels"][name] != first[name]).any() for name in first)
    assert step._cache_size() == programs


def test_float16_skips_an_overflow_lowers_the_scale_and_then_follows_float32():
    step_config = make_step_config()
    start = jax.device_get(initial_state(step_config))

    def with_scale(scale):
        state = start._replace(progress=start.progress._replace(loss_scale=np.float32(scale)))
        return take_steps(step_config, ROWS[:1], 4, "float16", state=state)

    state, metrics = with_scale(2**30)
    assert (metrics["skipped"], state.progress.loss_scale, state.progress.step) == (1, 2**29, 1)
    assert np.isfinite(metrics["loss"])
    assert_close(state.weights, start.weights, 0)

    state, metrics = with_scale(2**8)
    exact, exact_metrics = take_steps(step_config, ROWS[:1])
    assert metrics["skipped"] == 0
    assert metrics["loss"] == pytest.approx(exact_metrics["loss"], 1e-2)
    assert {leaf.dtype for leaf in jax.tree.leaves(state.weights)} == {np.dtype("float32")}
    half, full, before = (
        np.concatenate([np.ravel(x) for x in jax.tree.leaves(s.weights.params)])
        for s in (state, exact, start)
    )
    assert np.linalg.norm(half - full) < 0.15 * np.linalg.norm(full - before)


class Averaging(SimCLR):
    """Keeps a moving average whose decay rises from 0.5 to 1, as BYOL's does, and counts epochs."""

    uses_labels: ClassVar[bool] = False

    def init(self, network, weights, num_examples):
        return {"average": weights.params, "decay": jnp.zeros(()), "epochs": jnp.zeros(())}

    def after_step(self, weights, progress):
        decay = 0.5 + 0.5 * progress
        mix = functools.partial(jax.tree.map, lambda old, new: decay * old + (1 - decay) * new)
        return weights.extra | {
            "average": mix(weights.extra["average"], weights.params),
            "decay": decay,
        }

    def after_epoch(self, weights):
        return weights.extra | {"epochs": weights.extra["epochs"] + 1}


def test_a_methods_own_state_reaches_its_end_value_and_every_leaf_moves():
    step_config = make_step_config(5)
    step_config = step_config.replace(
        spec=step_config.spec.replace(method=Averaging(name="averaging"))
    )
    start = jax.device_get(initial_state(step_config)).weights.extra["average"]
    extra = take_steps(step_config, ROWS[[0, 1, 0, 1, 0]])[0].weights.extra
    assert (extra["decay"], extra["epochs"]) == (1, 2)
    assert all(jax.tree.leaves(jax.tree.map(lambda a, b: (a != b).any(), start, extra["average"])))


@pytest.mark.parametrize("method", SELF_CONTAINED)
@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_the_step_lowers_for_accelerators_with_no_callback_or_float32_convolution(method, platform):
    step_config = make_step_config(**{"method.name": method, "views.blur_probability": 0.5})
    step = build_step(mesh_of(4), "bfloat16", 2)
    state = jax.eval_shape(initial_state, step_config)
    text = jax.export.export(step, platforms=[platform])(
        state, DATA, ROWS, step_config
    ).mlir_module()
    convolutions = re.findall(r"stablehlo\.convolution.* : (.*)", text)
    assert len(convolutions) >= 11  # Four layers forward, and all but the image's gradient back.
    assert not any("f32" in types for types in convolutions)
    assert not re.search(r"custom_call @\w*callback|stablehlo\.(send|recv|infeed|outfeed)", text)
