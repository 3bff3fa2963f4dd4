import jax
import numpy as np
import pytest

import jaxcl
from jaxcl.data.feed import Resident
from jaxcl.runtime import devices
from jaxcl.train import build_step, initial_state
from tests import samples

# Each config keeps its method, encoder, views and optimiser. Only sizes shrink.
SMALL = {"data.image_size": 8, "model.width": 0.125, "model.head_width": 8, "model.head_output": 8}
SMALL |= {
    "model.bert.depth": 1,
    "model.bert.width": 12,
    "model.bert.feedforward": 8,
    "data.max_tokens": 4,
}


@pytest.mark.recipes
@pytest.mark.parametrize("name", jaxcl.shipped_configs())
def test_every_shipped_config_takes_a_step(name):
    experiment = jaxcl.load_config(name, SMALL)
    images, labels = samples.coloured(8)
    examples = {"image": images, "aspect": np.ones(8, "f")}
    if experiment.is_text:
        examples = {"tokens": np.arange(32, dtype="i").reshape(8, 4)}
    elif experiment.data.compose == "digit_overlay":
        examples["overlay"] = images[:, :4, :4]
    step_config = experiment.step_config(
        experiment.model_spec(3, 8), total_steps=2, steps_per_epoch=1
    )
    before = jax.device_get(initial_state(step_config))
    step = build_step(devices.make_mesh(devices.DeviceSettings(count=1)), "float32")
    data = Resident(examples | {"label": labels.astype("i")})
    after, metrics = step(before, data, np.arange(8, dtype="i")[None], step_config)
    old, new = (
        np.concatenate([np.ravel(x) for x in jax.tree.leaves(s.weights.params)])
        for s in (before, after)
    )
    assert np.isfinite(metrics["loss"]) and np.isfinite(new).all() and (old != new).any()
