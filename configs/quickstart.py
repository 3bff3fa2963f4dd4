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
    config.views.update(crop_area=(0.4, 1.0), flip_probability=0, grey_probability=0.5)
    config.views.update(jitter_probability=1, brightness=0.6, contrast=0.6, saturation=0.8, hue=0.5)
    config.model.update(width=0.75, head_width=128, head_output=32)
    config.method.temperature = 0.13
    config.optimizer.learning_rate = 1e-2
    config.train.update(batch_size=128, epochs=28)
    config.features.baselines = True
    return config
