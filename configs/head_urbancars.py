"""Three heads on UrbanCars, from ImageNet's ResNet-50. Not run here.

    jaxcl sweep head_urbancars --config.data.source=FOLDER

The recipe is the benchmark's own. Kappa and the number of shots are our choice.
"""

from jaxcl.configs import _head_paper
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = _head_paper.compare_heads(kappa=1.01)
    config.description = "Cross-entropy on UrbanCars, then a new last layer from balanced groups."
    config.data.update(source="urbancars", image_size=224)
    _head_paper.plain_views(config, smallest_crop=0.7)
    config.model.update(encoder="resnet50", weights="timm/resnet50.a1_in1k")
    config.method.name = "cross_entropy"
    config.optimizer.update(name="sgd", learning_rate=1e-3, weight_decay=1e-4, schedule="constant")
    config.train.update(batch_size=128, epochs=300, warmup_epochs=0)
    config.tasks = [{"kind": "shift", "groups": ("background", "object"), "shots": (4, 16)}]
    config.sweep.published = _head_paper.published(
        82.2, 86.1, 87.0, task="shift", measure="16-shot mean"
    )
    return config
