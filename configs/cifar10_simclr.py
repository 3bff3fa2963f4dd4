"""solo-learn's SimCLR recipe: ResNet-18 on CIFAR-10 for 1,000 epochs. Not run here.

    jaxcl run cifar10_simclr

solo-learn reports 90.74% with an online linear probe. Its stem pads by 2, and ours by 1.
"""

from ml_collections import ConfigDict

import jaxcl


def get_config() -> ConfigDict:
    config = jaxcl.default_config()
    config.data.source = "tfds:cifar10"
    config.views.update(brightness=0.8, contrast=0.8, saturation=0.8, hue=0.2, blur_probability=0.5)
    config.model.update(
        encoder="resnet18",
        pixel_mean=(0.4914, 0.4822, 0.4465),
        pixel_std=(0.247, 0.243, 0.261),
        head_width=2048,
        head_output=256,
        head_batch_norm="none",
    )
    config.method.temperature = 0.2
    config.optimizer.update(
        name="lars",
        learning_rate=0.4,
        rate_scaling="linear",
        weight_decay=1e-4,
        trust_coefficient=0.02,
        clip_trust=True,
    )
    config.train.update(batch_size=256, epochs=1000, warmup_epochs=10)
    config.log.every_steps = 200
    config.probe.knn_neighbours = 200
    return config
