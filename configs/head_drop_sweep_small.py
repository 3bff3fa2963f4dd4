"""MNIST-on-CIFAR as augmentation drops the digit more often, for a CPU.

jaxcl sweep head_drop_sweep_small --config.data.source=CIFAR10 --config.data.digits=MNIST
"""

from jaxcl.configs import _head_paper, head_drop_sweep
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = _head_paper.scale_down(head_drop_sweep.get_config(), steps=400)
    config.sweep.grid["overlay.drop_probability"] = (0.0, 0.3, 0.8)
    config.sweep.seeds = (0,)
    return config
