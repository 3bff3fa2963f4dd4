"""Which rare groups an encoder folds into which common ones, and the cost (Maity et al., 2024)."""

from jaxcl.harms.allocation import Effects, allocation_harm, confusion_matrix, effects
from jaxcl.harms.representation import attribute_pull, mean_distances, representation_harm

__all__ = [
    "Effects",
    "allocation_harm",
    "attribute_pull",
    "confusion_matrix",
    "effects",
    "mean_distances",
    "representation_harm",
]
