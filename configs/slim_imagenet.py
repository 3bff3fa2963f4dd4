"""SACL-XD with MobileNet-V3 at 1.5x-1x on ImageNet-1K. Our own settings; not run here.

    jaxcl run slim_imagenet --config.data.tfds_dir=FOLDER

The paper's settings for this experiment are unknown. These extend the fork's for ImageNet-100.
"""

from jaxcl.configs import slim_imagenet100
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = slim_imagenet100.get_config()
    config.data.classes = ()
    config.model.encoder = "mobilenet_v3_large"
    config.method.host_width = 1.5
    config.optimizer.update(learning_rate=0.2, weight_decay=1.5e-6)
    config.train.update(batch_size=1024, epochs=200)
    config.features.batch_size = 1024
    config.probe.knn_queries = 50_000
    return config
