"""The `features` section of a config."""

from jaxcl.runtime.settings import Count, Items, Settings


class FeatureSettings(Settings):
    batch_size: Count = 256
    head_layers: bool = False
    layers: Items[str] = ()
    baselines: bool = False
