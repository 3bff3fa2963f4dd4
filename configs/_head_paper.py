"""What the experiments of the projection-head paper (Xue et al., 2024) share."""

from typing import Any

from ml_collections import ConfigDict

import jaxcl

POSTER = "the poster of Xue et al. (2024), at full size"
REPLICATION = "a third party's replication, at full size"
HEADS = ("none", "mlp", "reweight")


def compare_heads(kappa: float) -> ConfigDict:
    config = jaxcl.default_config()
    config.model.update(encoder="resnet18", head_width=512, head_output=128, kappa=kappa)
    config.sweep.seeds = (0, 1, 2)
    config.sweep.grid["model.head"] = HEADS
    return config


def published(*percents: float, post: float | None = None, **where: str) -> list[dict[str, Any]]:
    """Takes the table's figures in the order of HEADS, and the replication's after the MLP head."""
    figures = [(head, "pre", value, POSTER) for head, value in zip(HEADS, percents, strict=True)]
    figures += [("mlp", "post", post, REPLICATION)] if post else []
    return [
        {
            "where": {"model.head": head},
            "layer": layer,
            "value": value / 100,
            "source": source,
            **where,
        }
        for head, layer, value, source in figures
    ]


def scale_down(config: ConfigDict, steps: int) -> ConfigDict:
    """Swaps in an encoder and a schedule that take about a minute a run on a CPU."""
    config.description += f" Scaled down: the small encoder at half width, for {steps} steps."
    config.model.update(encoder="small", width=0.5, weights=None, head_width=128, head_output=64)
    config.optimizer.update(name="adamw", learning_rate=5e-3, schedule="cosine", weight_decay=1e-4)
    config.train.update(batch_size=128, steps=steps, warmup_epochs=0.1)
    return config


def plain_views(config: ConfigDict, smallest_crop: float) -> None:
    """Leaves only crops and flips, as supervised training usually does."""
    config.views.update(crop_area=(smallest_crop, 1.0), jitter_probability=0, grey_probability=0)
