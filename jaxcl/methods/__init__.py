"""Training methods, one to a file."""

from jaxcl.methods.base import Batch, Method, Outcome, Outputs, Weights
from jaxcl.methods.cross_entropy import CrossEntropy
from jaxcl.methods.fine_tune import FineTune
from jaxcl.methods.simclr import SimCLR
from jaxcl.methods.spectral import Spectral
from jaxcl.methods.supcon import SupCon

METHODS: dict[str, type[Method]] = {
    "simclr": SimCLR,
    "spectral": Spectral,
    "supcon": SupCon,
    "cross_entropy": CrossEntropy,
    "fine_tune": FineTune,
}

__all__ = ["METHODS", "Batch", "Method", "Outcome", "Outputs", "Weights"]
