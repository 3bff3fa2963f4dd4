"""A constructed demonstration that features before the head transfer better; needs no download.

jaxcl run quickstart
"""

from ml_collections import ConfigDict

import jaxcl


def get_config() -> ConfigDict:
    config = jaxcl.default_config()
    config.description = (
        "A constructed demonstration, not a benchmark: handwritten digits placed at random on "
        "photo crops, a setting chosen because it shows the head's effect quickly."
    )
    config.data.source = "digits_on_photos"
    config.data.image_size = 16
    config.views.crop_area = (0.5, 1.0)
    config.views.flip_probability = 0.0
    config.model.width = 0.5
    config.model.head_width = 128
    config.model.head_output = 64
    config.train.batch_size = 128
    config.train.epochs = 20
    config.features.baselines = True
    return config
