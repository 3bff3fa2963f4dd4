"""What solo-learn's CIFAR recipes share: ResNet-18, batch 256, 1,000 epochs."""

from ml_collections import ConfigDict

import jaxcl


def recipe(method: str, optimizer: str, rate: float, decay: float) -> ConfigDict:
    config = jaxcl.default_config()
    config.data.source = "tfds:cifar10"
    config.model.update(
        encoder="resnet18", pixel_mean=(0.4914, 0.4822, 0.4465), pixel_std=(0.247, 0.243, 0.261)
    )
    config.method.name = method
    config.optimizer.update(name=optimizer, learning_rate=rate, weight_decay=decay)
    config.optimizer.update(rate_scaling="linear", decay_biases_and_norms=optimizer == "sgd")
    config.optimizer.update(trust_coefficient=0.02, clip_trust=True)
    config.train.update(batch_size=256, epochs=1000, warmup_epochs=10)
    config.log.every_steps = 200
    config.probe.knn_neighbours = 200
    return config


def asymmetric_views(config: ConfigDict) -> None:
    config.views.saturation = 0.2
    config.views.b.solarise_probability = 0.2


def wide_head(config: ConfigDict) -> None:
    config.model.update(head_depth=3, head_width=2048, head_output=2048)
