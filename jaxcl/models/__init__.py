"""Encoders and projection heads, in Flax Linen."""

from jaxcl.models.layers import Layers
from jaxcl.models.network import ENCODERS, Network
from jaxcl.models.settings import ModelSettings

__all__ = ["ENCODERS", "Layers", "ModelSettings", "Network"]
