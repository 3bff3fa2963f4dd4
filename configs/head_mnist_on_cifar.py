"""Three heads on MNIST-on-CIFAR, with SimCLR and ResNet-18 for 400 epochs. Not run here.

    jaxcl sweep head_mnist_on_cifar

The strength and drop probability behind the paper's table are unknown; 1 and 0.3 are our choice.
"""

from jaxcl.configs import _head_paper
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = _head_paper.compare_heads(kappa=1.05)
    config.description = "SimCLR on CIFAR-10 photos under MNIST digits; the task is the digit."
    config.data.update(source="tfds:cifar10", digits="tfds:mnist", compose="digit_overlay")
    config.overlay.update(strength=1.0, drop_probability=0.3)
    config.method.temperature = 0.5
    config.optimizer.update(
        name="adamw", learning_rate=1e-3, weight_decay=1e-6, schedule="constant"
    )
    config.train.update(batch_size=512, epochs=400, warmup_epochs=0)
    config.tasks = [{"kind": "few_shot", "shots": (10,)}]
    config.sweep.published = _head_paper.published(77.0, 97.3, 97.3)
    return config
