"""Solvable models of the projection head (Xue et al., 2024) and of rare groups (Maity et al.)."""

from jaxcl.theory.block_model import limit_of_blocks, simulate_blocks
from jaxcl.theory.closed_form import beta, feature_weights, gamma, layer_indicator, selected
from jaxcl.theory.linear import train_linear

__all__ = [
    "beta",
    "feature_weights",
    "gamma",
    "layer_indicator",
    "limit_of_blocks",
    "selected",
    "simulate_blocks",
    "train_linear",
]
