"""Each method with one small encoder and one untuned recipe, for a CPU.

jaxcl sweep methods_cifar10_small --config.data.source=CIFAR10
"""

from jaxcl.configs import cifar10_small
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = cifar10_small.get_config()
    config.description = "The small encoder at half width on CIFAR-10 for 2 epochs."
    config.model.update(width=0.5, head_width=256, head_output=256)
    config.method = {"name": "simclr"}
    config.optimizer.learning_rate = 5e-3
    config.train.update(batch_size=128, epochs=2, warmup_epochs=0.1)
    config.sweep.grid["method.name"] = ("simclr", "vicreg", "byol", "simsiam", "moco_v3")
    return config
