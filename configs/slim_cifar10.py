"""SACL-XD as in the first author's fork: ResNet-20 at 6x-1x on CIFAR-10. Not run here.

    jaxcl run slim_cifar10

Set `method.name` to `sacl`, `xd`, `sacl_log` or `barlow_twins` for the other variants, and
`method.host_width` to 4 for the fork's other size.
"""

from jaxcl.configs import cifar10_barlow_twins
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = cifar10_barlow_twins.get_config()
    config.model.encoder = "resnet20"
    config.method.update(name="sacl_xd", host_width=6, alpha=0.95)
    return config
