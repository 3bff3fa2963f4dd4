"""solo-learn's MoCo v3 recipe: ResNet-18 on CIFAR-10 for 1,000 epochs. Not run here.

    jaxcl run cifar10_moco_v3

The settings are those of scripts/pretrain/cifar/mocov3.yaml in github.com/vturrisi/solo-learn.
"""

from jaxcl.configs import _solo_learn
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = _solo_learn.recipe("moco_v3", "lars", rate=0.3, decay=1e-6)
    _solo_learn.asymmetric_views(config)
    config.model.update(head_width=4096, head_output=256, head_batch_norm="all_fixed")
    config.method.update(predictor_width=4096, target_decay=0.99, temperature=0.2)
    return config
