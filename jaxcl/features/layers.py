"""The names of stored layers."""

import re
from collections.abc import Collection

BASELINES = ("untrained", "pixels")


def layer_order(name: str) -> tuple[int, int, str]:
    """Sorts layers from the encoder outward, with the baselines last."""
    other = -1 if re.fullmatch(r"layer\d+|map|tokens", name) else 1
    return {"pre": 0, "post": 2, "untrained": 3, "pixels": 4}.get(name, other), len(name), name


def is_always_given(name: str) -> bool:
    """Tells a layer that the network gives without being asked for its inner outputs."""
    return bool(re.fullmatch(r"pre|post|head\d+", name))


def own_layers(names: Collection[str]) -> list[str]:
    """Leaves out the baselines, unless there is nothing else."""
    return [name for name in names if name not in BASELINES] or list(names)
