"""Features of two random views of some examples, from which alignment is measured."""

import numpy as np

from jaxcl.augment import ViewPair, row_keys, views_of
from jaxcl.data import DataSettings, Split
from jaxcl.data.decoding.pixels import Pixels
from jaxcl.data.subsets import spread_rows
from jaxcl.features.embedder import Embedder, joined

_PAIRS = 256


def embed_pairs(
    embedder: Embedder,
    split: Split,
    data: DataSettings,
    views: ViewPair,
    batch_size: int,
    layers: tuple[str, ...],
) -> dict[str, np.ndarray]:
    """Gives (2, examples, width) for each layer, or nothing for texts."""
    if split.tokens is not None:
        return {}
    sample = split.take(spread_rows(len(split), _PAIRS))
    rows = np.arange(len(sample))
    examples = Pixels.for_training(sample, data.replace(cache_gib=0)).examples(rows)
    pair, _ = views_of(examples, row_keys(0, 0, rows), views, embedder.overlay, data.image_size, 2)
    images = np.rint(255 * np.concatenate(pair).clip(0, 1)).astype(np.uint8)
    batches = embedder.embed(lambda rows: {"image": images[rows]}, len(images), batch_size, layers)
    return {name: found.reshape(2, len(rows), -1) for name, found in joined(batches).items()}
