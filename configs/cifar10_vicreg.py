"""solo-learn's VICReg recipe: ResNet-18 on CIFAR-10 for 1,000 epochs. Not run here.

    jaxcl run cifar10_vicreg

solo-learn reports 92.07% with an online linear probe. Its stem pads by 2, and ours by 1.
"""

from jaxcl.configs import _solo_learn
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = _solo_learn.recipe("vicreg", "lars", rate=0.3, decay=1e-4)
    config.views.update(crop_area=(0.2, 1.0), saturation=0.2, solarise_probability=0.1)
    _solo_learn.wide_head(config)
    return config
