"""Three heads, coarse to fine on CIFAR-100, with SupCon, for a CPU.

jaxcl sweep head_cifar100_supcon_small --config.data.source=CIFAR100
"""

from jaxcl.configs import _head_paper, head_cifar100_supcon
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return _head_paper.scale_down(head_cifar100_supcon.get_config(), steps=400)
