"""solo-learn's BYOL recipe: ResNet-18 on CIFAR-10 for 1,000 epochs. Not run here.

    jaxcl run cifar10_byol

solo-learn reports 92.58% with an online linear probe. Its stem pads by 2, and ours by 1.
"""

from jaxcl.configs import _solo_learn
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = _solo_learn.recipe("byol", "lars", rate=1.0, decay=1e-5)
    _solo_learn.asymmetric_views(config)
    config.model.update(head_width=4096, head_output=256)
    config.method.update(predictor_width=4096, target_decay=0.99)
    return config
