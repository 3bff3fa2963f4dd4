"""How many examples are like each one, judged without labels from an earlier run's features."""

import numpy as np

from jaxcl.data import Split
from jaxcl.data.subsets import spread_rows
from jaxcl.features import FeatureSplit, read_features
from jaxcl.features.layers import layer_order
from jaxcl.probes.diagnostics import directions
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage.digests import digest
from jaxcl.storage.run_folder import RunFolder

_REFERENCES = 4096
_BLOCK = 2048
_TEMPERATURE = 0.1


def crowding(features: np.ndarray) -> np.ndarray:
    """Estimates the density of directions at each row. In tight clusters it is their size."""
    chosen = spread_rows(len(features), _REFERENCES)
    centre = features[chosen].mean(axis=0, dtype=np.float64)
    references = directions(features[chosen] - centre)
    blocks = (features[start : start + _BLOCK] for start in range(0, len(features), _BLOCK))
    cosines = (directions(block - centre) @ references.T for block in blocks)
    alike = np.concatenate([np.exp((block - 1) / _TEMPERATURE).sum(axis=1) for block in cosines])
    alike[np.setdiff1d(np.arange(len(features)), chosen)] += 1  # Every row counts itself once.
    return alike


def crowding_in(path: str, split: Split, rows: np.ndarray) -> np.ndarray:
    train = _stored_train(path)
    if len(train) != len(split) or not (train.ids is None or np.array_equal(train.ids, split.ids)):
        raise JaxclError(f"sampling.rarity_from, {path}, holds features of other training examples")
    return crowding(_first_layer(train)[rows])


def rarity_digest(path: str) -> str:
    return digest(_first_layer(_stored_train(path)))


def _stored_train(path: str) -> FeatureSplit:
    folder = RunFolder(path)
    return read_features(folder.features if folder.is_run() else folder.path).splits["train"]


def _first_layer(split: FeatureSplit) -> np.ndarray:
    return split.layers[min(split.layers, key=layer_order)]
