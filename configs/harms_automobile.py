"""Automobile against truck with ResNet-18, sized for one GPU. Not run here.

jaxcl sweep harms_automobile
"""

from jaxcl.configs import harms_cifar10
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = harms_cifar10.get_config()
    config.description += " Scaled down: only automobile, ResNet-18, 50 epochs, 3 seeds."
    config.model.encoder = "resnet18"
    config.train.update(epochs=50, warmup_epochs=2)
    config.harms.update(rare=("automobile",), remedies=())
    config.sweep.seeds = (0, 1, 2)
    return config
