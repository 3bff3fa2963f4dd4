"""MNIST-on-CIFAR as the digit grows fainter, for a CPU.

jaxcl sweep head_strength_sweep_small --config.data.source=CIFAR10 --config.data.digits=MNIST
"""

from jaxcl.configs import _head_paper, head_strength_sweep
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = _head_paper.scale_down(head_strength_sweep.get_config(), steps=400)
    config.sweep.grid["overlay.strength"] = (0.3, 0.6, 1.0)
    config.sweep.seeds = (0,)
    return config
