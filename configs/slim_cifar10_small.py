"""Barlow Twins, XD, SACL, SACL-XD and the negative-log variant on one small encoder, for a CPU.

jaxcl sweep slim_cifar10_small --config.data.source=CIFAR10
"""

from jaxcl.configs import methods_cifar10_small
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = methods_cifar10_small.get_config()
    config.description = "The small encoder at half width on CIFAR-10 for 500 steps; hosts are 2x."
    config.train.steps = 500
    config.sweep.grid["method.name"] = ("barlow_twins", "xd", "sacl", "sacl_xd", "sacl_log")
    config.sweep.seeds = (0, 1)
    return config
