"""Features of two random views of some examples, from which alignment is measured."""

import numpy as np

from jaxcl.augment import ViewGroups, row_keys, views_of
from jaxcl.data import DataSettings, Split
from jaxcl.data.decoding.pixels import Pixels
from jaxcl.data.subsets import spread_rows
from jaxcl.features.embedder import Embedder

_PAIRS = 256


def embed_pairs(
    embedder: Embedder,
    split: Split,
    data: DataSettings,
    views: ViewGroups,
    batch_size: int,
    layers: tuple[str, ...],
) -> dict[str, np.ndarray]:
    """Gives (2, examples, width) for each layer, or nothing for texts."""
    if split.tokens is not None:
        return {}
    sample = split.take(spread_rows(len(split), _PAIRS))
    rows = np.arange(len(sample))
    examples = Pixels.for_training(sample, data.replace(cache_gib=0)).examples(rows)
    first, second, *_ = (g for g in views.in_phase(0, data.side, 2) * 2 for _ in range(g.count))
    groups = tuple(group.replace(size=(data.side,), count=1) for group in (first, second))
    pair, _ = views_of(examples, row_keys(0, 0, rows), groups, embedder.spec.overlay)
    dtype = split.format.dtype
    images = np.rint(np.iinfo(dtype).max * np.concatenate(pair).clip(0, 1)).astype(dtype)
    found = embedder.embed_all(
        lambda some: {"image": images[some]}, len(images), batch_size, layers
    )
    return {name: features.reshape(2, len(rows), -1) for name, features in found.items()}
