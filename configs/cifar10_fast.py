"""The race: ResNet-18 on CIFAR-10 without labels, for 8 minutes of an H100. Not run or tuned.

    python -m benchmarks race --cifar10 FOLDER

The 240 epochs assume 30,000 images/s. Tune on `validation` in the results, never on `linear`.
"""

from jaxcl.configs import cifar10_simclr
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = cifar10_simclr.get_config()
    # Milder views than the 1,000-epoch recipe's, which a short run has no time to profit from.
    config.views.update(crop_area=(0.2, 1.0), brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1)
    config.views.blur_probability = 0.0
    config.model.update(head_depth=3, head_batch_norm="all")
    config.train.update(batch_size=512, epochs=240, warmup_epochs=5)
    config.features.batch_size = 2048
    return config
