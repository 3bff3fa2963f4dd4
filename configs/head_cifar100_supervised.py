"""Three heads, coarse to fine on CIFAR-100, with cross-entropy and ResNet-18. Not run here.

jaxcl sweep head_cifar100_supervised
"""

from jaxcl.configs import _head_paper, head_cifar100_supcon
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = head_cifar100_supcon.get_config()
    config.description = (
        "Cross-entropy on the 20 superclasses of CIFAR-100; the task is its 100 classes."
    )
    _head_paper.plain_views(config, smallest_crop=0.6)
    config.model.kappa = 1.2
    config.method = {"name": "cross_entropy"}
    config.optimizer.weight_decay = 5e-4
    config.train.update(batch_size=128, epochs=200)
    config.sweep.published = _head_paper.published(31.44, 33.7, 32.2, post=29.7)
    return config
