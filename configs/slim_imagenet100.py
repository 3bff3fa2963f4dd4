"""SACL-XD as in the first author's fork: MobileNet-V1 at 2x-1x on ImageNet-100. Not run here.

jaxcl run slim_imagenet100 --config.data.tfds_dir=FOLDER
"""

from jaxcl.configs import _imagenet100, slim_cifar10
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = slim_cifar10.get_config()
    config.data.update(source="tfds:imagenet2012", classes=_imagenet100.CLASSES, image_size=224)
    config.views.a.blur_probability, config.views.b.blur_probability = 1.0, 0.1
    config.model.update(
        encoder="mobilenet_v1", pixel_mean=(0.485, 0.456, 0.406), pixel_std=(0.229, 0.224, 0.225)
    )
    config.method.host_width = 2
    config.train.epochs = 400
    return config
