"""Three heads, coarse to fine on CIFAR-100, with SupCon and ResNet-18. Not run here.

jaxcl sweep head_cifar100_supcon
"""

from jaxcl.configs import _head_paper
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = _head_paper.compare_heads(kappa=1.5)
    config.description = "SupCon on the 20 superclasses of CIFAR-100; the task is its 100 classes."
    config.data.update(source="tfds:cifar100", label="coarse_label")
    config.probe.label = "label"
    config.views.crop_area = (0.2, 1.0)
    config.method.update(name="supcon", temperature=0.5)
    config.optimizer.update(name="sgd", learning_rate=0.1, weight_decay=1e-6)
    config.train.update(batch_size=512, epochs=400, warmup_epochs=0)
    config.tasks = [{"kind": "diagnostics", "label": "coarse_label", "subclass": "label"}]
    config.sweep.published = _head_paper.published(21.8, 36.0, 30.2, post=25.7)
    return config
