"""SimCLR with the small encoder on CIFAR-10: minutes on a CPU.

jaxcl run cifar10_small --config.data.source=FOLDER
"""

from ml_collections import ConfigDict

import jaxcl


def get_config() -> ConfigDict:
    config = jaxcl.default_config()
    config.data.source = "tfds:cifar10"
    config.views.crop_area = (0.3, 1.0)
    config.method.temperature = 0.2
    config.optimizer.learning_rate = 4e-3
    config.train.batch_size = 256
    config.train.epochs = 10
    config.train.warmup_epochs = 0.5
    return config
