"""The names of stored layers."""

from collections.abc import Collection

BASELINES = ("untrained", "pixels")


def layer_order(name: str) -> tuple[int, int, str]:
    """Sorts layers from the encoder outward, with the baselines last."""
    return {"pre": 0, "post": 2, "untrained": 3, "pixels": 4}.get(name, 1), len(name), name


def own_layers(names: Collection[str]) -> list[str]:
    """Leaves out the baselines, unless there is nothing else."""
    return [name for name in names if name not in BASELINES] or list(names)
