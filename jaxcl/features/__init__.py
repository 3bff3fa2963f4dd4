"""Compiled extraction, and the folder in which features are stored."""

from jaxcl.features.embedder import Embedder
from jaxcl.features.settings import FeatureSettings
from jaxcl.features.store import Features, FeatureSplit, read_features

__all__ = ["Embedder", "FeatureSettings", "FeatureSplit", "Features", "read_features"]
