"""Why features before the head transfer better (Xue et al., 2024), in solvable models."""

from jaxcl.theory.closed_form import beta, feature_weights, gamma, layer_indicator, selected
from jaxcl.theory.linear import train_linear

__all__ = ["beta", "feature_weights", "gamma", "layer_indicator", "selected", "train_linear"]
