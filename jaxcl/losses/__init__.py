"""Pure functions of embeddings.

Given `axis_name`, inside `jax.pmap` or `jax.shard_map`, each returns the loss of the global batch
on every device. Differentiate it there and average the gradients with `jax.lax.pmean`.
"""

from jaxcl.losses.batch import l2_normalize
from jaxcl.losses.classification import cross_entropy
from jaxcl.losses.contrastive import (
    info_nce,
    nt_xent,
    nt_xent_per_example,
    similarity_divergence,
    supcon,
)
from jaxcl.losses.prediction import negative_cosine, negative_log
from jaxcl.losses.redundancy import barlow_twins, vicreg
from jaxcl.losses.spectral import spectral

__all__ = [
    "barlow_twins",
    "cross_entropy",
    "info_nce",
    "l2_normalize",
    "negative_cosine",
    "negative_log",
    "nt_xent",
    "nt_xent_per_example",
    "similarity_divergence",
    "spectral",
    "supcon",
    "vicreg",
]
