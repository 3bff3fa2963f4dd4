"""Data sets composed from photos and handwritten digits."""

import numpy as np

from jaxcl.data.dataset import Dataset, Source, Split
from jaxcl.data.decoding.pixels import Pixels
from jaxcl.data.settings import DataSettings
from jaxcl.data.splits import hold_out
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage.digests import row_digests

CUE_AGREEMENT = 0.95
_TINTS = np.array([(60, 140, 60), (60, 90, 170)])
_TINT_NOISE = 30


def digit_overlay(photos: Dataset, digits: Dataset, settings: DataSettings) -> Source:
    """MNIST-on-CIFAR: pairs each photo with a digit of half its side, which gives the label.

    The two stay apart until they reach the device, where the blend's strength is only a number.
    """
    rng, splits = np.random.default_rng(settings.split_seed), {}
    for name, (base, ink) in _paired_splits(photos, digits).items():
        ink = ink.take(np.resize(rng.permutation(len(ink)), len(base)))
        columns = {"label": ink.columns[digits.label], "background": base.columns[photos.label]}
        images = _pixels(base, settings.side, settings)
        splits[name] = _split(images, base, columns).replace(
            overlays=_pixels(ink, settings.side // 2, settings),
            digests=base.digests ^ ink.digests,
        )
    names = {
        "label": digits.class_names[digits.label],
        "background": photos.class_names[photos.label],
    }
    return Source(splits, names)


def two_cues(photos: Dataset, digits: Dataset, settings: DataSettings) -> Source:
    """A stand-in for UrbanCars: a photo of one of two classes, with two spurious cues.

    The cues are the tint of a border and a digit at the side. In `train`, each agrees with the
    label 95% of the time; in `validation` and `test`, the 8 groups are equally large.
    """
    if photos.num_classes != 2:
        raise JaxclError(f"two_cues needs 2 classes, not {photos.num_classes}: set data.classes")
    parts = _paired_splits(photos, digits)
    base, ink = parts["train"]
    held = hold_out(
        base.columns[photos.label], base.digests, settings.holdout_share, settings.split_seed
    )
    parts |= {"train": (base.take(~held), ink), "validation": (base.take(held), ink)}
    rng, splits = np.random.default_rng(settings.split_seed), {}
    for name, (base, ink) in parts.items():
        base = base.take(base.columns[photos.label] >= 0)
        labels = base.columns[photos.label]
        tints, sides = _draw_cues(labels, CUE_AGREEMENT if name == "train" else 0.5, rng)
        choices = [np.flatnonzero(ink.columns[digits.label] == digit) for digit in (0, 1)]
        chosen = np.choose(sides, [rng.choice(rows, len(base)) for rows in choices])
        images = _paint(base, tints, ink.take(chosen), settings, rng)
        splits[name] = _split(images, base, {"label": labels, "background": tints, "object": sides})
    names = {"background": ["green", "blue"], "object": digits.class_names[digits.label][:2]}
    return Source(splits, names | {"label": photos.class_names[photos.label]})


def _paired_splits(photos: Dataset, digits: Dataset) -> dict[str, tuple[Split, Split]]:
    """Pairs like with like, so that no digit is both trained on and scored."""
    if photos.evaluation is None or digits.evaluation is None:
        raise JaxclError("data.compose needs labels in both data.source and data.digits")
    scored = photos.splits[photos.evaluation], digits.splits[digits.evaluation]
    return {"train": (photos.train, digits.train), "test": scored}


def _draw_cues(labels: np.ndarray, agreement: float, rng: np.random.Generator) -> np.ndarray:
    """Gives (2, N) cues. Each class splits among its four groups in exact proportion."""
    chances = np.array([agreement, 1 - agreement])
    edges = np.cumsum(np.outer(chances, chances))
    groups = np.empty_like(labels)
    for label in (0, 1):
        rows = rng.permutation(np.flatnonzero(labels == label))
        groups[rows] = np.searchsorted(edges, (np.arange(len(rows)) + 0.5) / len(rows))
    return np.stack([labels ^ (groups >> 1), labels ^ (groups & 1)])


def _paint(
    base: Split, tints: np.ndarray, ink: Split, settings: DataSettings, rng: np.random.Generator
) -> np.ndarray:
    size, border, side = settings.side, settings.side // 8, settings.side // 3
    colours = _TINTS[tints] + rng.integers(-_TINT_NOISE, _TINT_NOISE + 1, (len(base), 3))
    images = np.tile(colours.astype(np.uint8)[:, None, None], (1, size, size, 1))
    inner = slice(border, size - border)
    images[:, inner, inner] = _pixels(base, size - 2 * border, settings)
    images[:, side : 2 * side, -side:] = _pixels(ink, side, settings)
    return images


def _pixels(split: Split, size: int, settings: DataSettings) -> np.ndarray:
    return Pixels(split, (size, size), "whole", settings)[np.arange(len(split))]


def _split(images: np.ndarray, base: Split, columns: dict[str, np.ndarray]) -> Split:
    sizes = np.broadcast_to(images.shape[1:3], (len(images), 2))
    return Split(images, np.arange(len(images)), base.ids, row_digests(images), sizes, columns)
