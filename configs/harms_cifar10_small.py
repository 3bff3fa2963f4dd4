"""The harms study and its remedies on CIFAR-10's four vehicles, for a CPU.

jaxcl sweep harms_cifar10_small --config.data.source=CIFAR10
"""

from jaxcl.configs import harms_cifar10
from ml_collections import ConfigDict

VEHICLES = ("airplane", "automobile", "ship", "truck")


def get_config() -> ConfigDict:
    config = harms_cifar10.get_config()
    config.description += " Scaled down: four classes, the small encoder at half width, 5 epochs."
    config.data.classes = config.harms.rare = VEHICLES
    config.views.crop_area = (0.3, 1.0)
    config.model.update(encoder="small", width=0.5, head_width=128, head_output=64)
    config.method.temperature = 0.2
    config.optimizer.update(name="adamw", nesterov=False, learning_rate=5e-3, weight_decay=1e-4)
    config.train.update(batch_size=128, epochs=5, warmup_epochs=0.25)
    config.log.every_steps = 20
    config.sweep.seeds = tuple(range(5))
    return config
