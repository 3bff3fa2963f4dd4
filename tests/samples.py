"""Small data sets and settings that many tests share."""

import json

import numpy as np
from PIL import Image

CLASSES = ["red", "green", "blue"]
TINY = {
    "data.image_size": 8,
    "model.width": 0.125,
    "model.head_width": 16,
    "model.head_output": 8,
    "train.batch_size": 16,
    "train.steps": 6,
    "log.every_steps": 2,
    "checkpoint.every_steps": 2,
    "features.batch_size": 8,
    "devices.count": 1,
}


def coloured(count, seed=0, size=8):
    """Noise whose strongest channel is the class."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    images = rng.integers(0, 120, (count, size, size, 3), dtype=np.uint8)
    images[np.arange(count), :, :, labels] += 120
    return images, labels


def write_arrays(folder, train=60, test=13, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    for offset, (split, count) in enumerate({"train": train, "test": test}.items()):
        images, labels = coloured(count, 2 * seed + offset)
        np.savez(
            folder / f"{split}.npz",
            image=images,
            label=labels,
            label_names=CLASSES,
            half=np.arange(count) % 2,
        )
    return folder


def write_images(folder, paths, size=8):
    """Writes a different picture to each path."""
    images, _ = coloured(len(paths), size=size)
    for path, image in zip(paths, images, strict=True):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / path, "PNG")
    return images


def write_features(folder, splits):
    for split, arrays in splits.items():
        (folder / split).mkdir(parents=True)
        for name, array in arrays.items():
            np.save(folder / split / f"{name}.npy", array)
    return folder


def blobs(count, classes=4, width=12, seed=0, noise=1.5):
    """Overlapping classes in correlated, off-centre features."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    centres, mixing = fixed.normal(size=(classes, width)), fixed.normal(size=(width, width))
    labels = np.arange(count) % classes
    points = (centres[labels] + noise * rng.normal(size=(count, width))) @ mixing + 5
    return points.astype(np.float32), labels


def snapshot(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def untimed_results(workdir):
    results = json.loads((workdir / "results.json").read_text())
    assert results["cost"].pop("training_seconds") > 0
    return results
