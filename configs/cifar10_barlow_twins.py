"""solo-learn's Barlow Twins recipe: ResNet-18 on CIFAR-10 for 1,000 epochs. Not run here.

    jaxcl run cifar10_barlow_twins

solo-learn reports 92.10% with an online linear probe. Its stem pads by 2, and ours by 1.
"""

from jaxcl.configs import _solo_learn
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = _solo_learn.recipe("barlow_twins", "lars", rate=0.3, decay=1e-4)
    _solo_learn.asymmetric_views(config)
    _solo_learn.wide_head(config)
    config.optimizer.gradient_scale = 0.1
    return config
