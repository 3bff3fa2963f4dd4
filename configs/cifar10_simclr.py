"""solo-learn's SimCLR recipe: ResNet-18 on CIFAR-10 for 1,000 epochs. Not run here.

    jaxcl run cifar10_simclr

solo-learn reports 90.74% with an online linear probe. Its stem pads by 2, and ours by 1.
"""

from jaxcl.configs import _solo_learn
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = _solo_learn.recipe("simclr", "lars", rate=0.4, decay=1e-4)
    config.views.update(brightness=0.8, contrast=0.8, saturation=0.8, hue=0.2, blur_probability=0.5)
    config.model.update(head_width=2048, head_output=256, head_batch_norm="none")
    config.method.temperature = 0.2
    return config
