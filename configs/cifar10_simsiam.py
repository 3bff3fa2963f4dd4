"""solo-learn's SimSiam recipe: ResNet-18 on CIFAR-10 for 1,000 epochs. Not run here.

    jaxcl run cifar10_simsiam

solo-learn reports 90.51% with an online linear probe. Its stem pads by 2, and ours by 1.
"""

from jaxcl.configs import _solo_learn
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = _solo_learn.recipe("simsiam", "sgd", rate=0.5, decay=1e-5)
    config.views.blur_probability = 0.5
    _solo_learn.wide_head(config)
    config.model.head_batch_norm = "all_fixed"
    config.method.predictor_width = 512
    return config
