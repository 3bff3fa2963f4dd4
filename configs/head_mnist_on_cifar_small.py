"""Three heads on MNIST-on-CIFAR, for a CPU.

jaxcl sweep head_mnist_on_cifar_small --config.data.source=CIFAR10 --config.data.digits=MNIST
"""

from jaxcl.configs import _head_paper, head_mnist_on_cifar
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return _head_paper.scale_down(head_mnist_on_cifar.get_config(), steps=400)
