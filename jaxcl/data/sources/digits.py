"""A constructed data set that needs no download, made from images that scikit-learn ships."""

import numpy as np

from jaxcl.data.settings import DataSettings
from jaxcl.data.sources.arrays import SplitArrays

_SIDE = 16
_BACKGROUND_CROP = 48


def digits_on_photos(settings: DataSettings) -> SplitArrays:
    """Places 8 × 8 handwritten digits at random on 16 × 16 crops of two photos.

    The label is the digit. Each digit is placed several times, always within one split.
    """
    from sklearn.datasets import load_digits, load_sample_images

    digits = load_digits()
    photos = np.stack(load_sample_images().images)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(digits.target))
    splits = {"train": np.tile(order[:1300], 5), "test": np.tile(order[1300:], 4)}
    return {
        name: {
            "image": np.stack([_place(digits.images[row] / 16, photos, rng) for row in rows]),
            "label": digits.target[rows],
        }
        for name, rows in splits.items()
    }


def _place(ink: np.ndarray, photos: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    top, left = rng.integers(np.subtract(photos.shape[1:3], _BACKGROUND_CROP))
    photo = photos[rng.integers(len(photos))]
    crop = photo[top : top + _BACKGROUND_CROP, left : left + _BACKGROUND_CROP]
    shrink = _BACKGROUND_CROP // _SIDE
    image = 0.6 * crop.reshape(_SIDE, shrink, _SIDE, shrink, 3).mean((1, 3))
    top, left = rng.integers(_SIDE - len(ink) + 1, size=2)
    patch = image[top : top + len(ink), left : left + len(ink)]
    patch += ink[..., None] * (255 - patch)
    return np.rint(image).astype(np.uint8)
