"""The harms paper's study: each CIFAR-10 class at 1%, ResNet-34, 10 seeds. Not run here.

    jaxcl sweep harms_cifar10 --part 0/8

That is 110 runs of 500 epochs, and 30 for the remedies. Unlike the authors' runs, these start from
random weights and all take the same number of steps. The views are SimCLR's usual ones for CIFAR.
"""

from jaxcl.configs import _harms_paper
from ml_collections import ConfigDict

import jaxcl

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


def get_config() -> ConfigDict:
    config = jaxcl.default_config()
    config.description = "SimCLR on CIFAR-10, with one class at a time cut to 1% of its images."
    config.data.source = "tfds:cifar10"
    config.model.update(encoder="resnet34", head_width=2048, head_output=128)
    config.method.temperature = 0.5
    config.optimizer.update(name="sgd", nesterov=True, learning_rate=0.36, weight_decay=1e-6)
    config.train.update(batch_size=512, epochs=500, warmup_epochs=10)
    config.log.every_steps = 200
    config.harms.update(study=True, rare=CLASSES, remedies=_harms_paper.remedies("automobile"))
    config.sweep.seeds = tuple(range(10))
    return config
