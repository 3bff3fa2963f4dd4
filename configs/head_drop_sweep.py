"""MNIST-on-CIFAR as augmentation drops the digit more often, at full size. Not run here.

jaxcl sweep head_drop_sweep
"""

from jaxcl.configs import head_mnist_on_cifar
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = head_mnist_on_cifar.get_config()
    config.sweep.grid["overlay.drop_probability"] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
    config.sweep.published = []
    return config
