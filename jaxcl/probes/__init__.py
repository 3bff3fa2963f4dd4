"""What frozen features are good for: linear and kNN probes, and checks that need no labels."""

from jaxcl.probes.evaluate import probe_features
from jaxcl.probes.settings import ProbeSettings

__all__ = ["ProbeSettings", "probe_features"]
