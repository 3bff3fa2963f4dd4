"""Three heads on a composed stand-in for UrbanCars, for a CPU.

jaxcl sweep head_two_cues_small --config.data.source=CIFAR10 --config.data.digits=MNIST
"""

from jaxcl.configs import _head_paper, head_urbancars
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = head_urbancars.get_config()
    config.description = (
        "A stand-in, not UrbanCars: CIFAR-10 automobiles and trucks with two spurious cues. "
        "Cross-entropy, then a new last layer from balanced groups."
    )
    config.data.update(source="tfds:cifar10", compose="two_cues", image_size=32)
    config.data.classes = ("automobile", "truck")
    config.views.flip_probability = 0.0
    source = f"{_head_paper.POSTER} on the real UrbanCars"
    config.sweep.published = [figure | {"source": source} for figure in config.sweep.published]
    return _head_paper.scale_down(config, steps=400)
