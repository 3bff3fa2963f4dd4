"""What the studies of the harms paper (Maity et al., 2024) share."""

from typing import Any


def remedies(*rare: str) -> list[dict[str, Any]]:
    """Gives boosting, and sampling without and with group labels, each as the only change."""
    changes = {
        "boosting": {"method.name": "boosted"},
        "by rarity": {"sampling.rarity_from": "baseline"},
        "by group": {"sampling.balance_by": ["label"]},
    }
    return [{"name": name, "overrides": change, "rare": rare} for name, change in changes.items()]
