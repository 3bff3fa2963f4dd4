"""Google's SimCLR recipe: ResNet-50 on ImageNet for 100 epochs. Not run here.

    jaxcl run imagenet_simclr --config.data.tfds_dir=FOLDER

The settings are those of the ImageNet command in github.com/google-research/simclr, with the
paper's head of two layers (that code now defaults to three). Google reports about 64.5%.
"""

from ml_collections import ConfigDict

import jaxcl


def get_config() -> ConfigDict:
    config = jaxcl.default_config()
    config.data.update(source="tfds:imagenet2012", image_size=224)
    config.views.update(brightness=0.8, contrast=0.8, saturation=0.8, hue=0.2, blur_probability=0.5)
    config.model.update(
        encoder="resnet50",
        pixel_mean=(0.0, 0.0, 0.0),
        pixel_std=(1.0, 1.0, 1.0),
        head_width=2048,
        head_output=128,
        head_batch_norm="all",
    )
    config.method.temperature = 0.1
    config.optimizer.update(
        name="lars",
        learning_rate=0.3,  # 4.8 at this batch size
        rate_scaling="linear",
        weight_decay=1e-4,
        gradient_scale=2.0,  # Google's loss adds the two views' terms, where ours averages them.
        rate_before_momentum=True,
    )
    config.train.update(batch_size=4096, epochs=100, warmup_epochs=10)
    config.log.every_steps = 100
    config.features.batch_size = 1024
    config.probe.knn_queries = 50_000
    return config
