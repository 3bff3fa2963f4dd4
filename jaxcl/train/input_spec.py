"""The input spec: what the network's inputs are. Each setting is resolved once, and then stored.

One that the config leaves open comes from the run that is being resumed, or else the starting
weights, or else the data, or else takes its usual value.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxcl.data import Dataset
from jaxcl.data.decoding.pixel_format import PixelFormat
from jaxcl.data.decoding.pixels import Pixels
from jaxcl.data.subsets import spread_rows
from jaxcl.runtime.errors import JaxclError, counted
from jaxcl.train.config import TrainConfig

KEYS = (
    *("data.image_size", "data.channels", "data.pixel_type", "data.pixel_range"),
    *("model.stem", "model.patch_size", "model.pixel_mean", "model.pixel_std"),
    "model.bert.pooling",
)
_SAMPLE = 256


def open_keys(config: TrainConfig) -> list[str]:
    return [key for key in sorted(KEYS) if config.value_at(key) is None]


def filled[Config: TrainConfig](config: Config, values: Mapping[str, Any]) -> Config:
    """Takes from `values` only the settings that are still open."""
    for key in open_keys(config):
        config = config.replace_at(key, values.get(key))
    return config


def with_defaults[Config: TrainConfig](config: Config) -> Config:
    pixels = PixelFormat.of(config.data)
    data = config.data.replace(image_size=config.data.side, **pixels._asdict())
    model = config.model.for_images(data.side, pixels.channels)
    for name in ("pixel_mean", "pixel_std"):
        if len(values := getattr(model, name)) != pixels.channels:
            raise JaxclError(
                f"model.{name} has {counted(len(values), 'value')}, "
                f"and the images {counted(pixels.channels, 'channel')}"
            )
    return filled(config.replace(data=data, model=model), {"model.bert.pooling": "mean"})


def with_dataset[Config: TrainConfig](config: Config, dataset: Dataset) -> Config:
    """Unless they are 8-bit RGB, the images are normalised by their own mean and deviation."""
    train, model = dataset.train, config.model
    config = config.replace(data=config.data.replace(**train.format._asdict()))
    if not (train.format.is_rgb8 or (model.pixel_mean and model.pixel_std)):
        sample = train.take(spread_rows(len(train), _SAMPLE))
        pixels = Pixels.for_evaluation(sample, config.data.replace(cache_gib=0))
        values = pixels[np.arange(len(sample))].reshape(-1, train.format.channels) / 65535
        moments = values.mean(axis=0), np.maximum(values.std(axis=0), 1e-4)
        mean, std = (tuple(moment.round(6).tolist()) for moment in moments)
        config = filled(config, {"model.pixel_mean": mean, "model.pixel_std": std})
    return with_defaults(config)


def describe(config: TrainConfig) -> str:
    data, model = config.data, config.model
    if config.is_text:
        return f"up to {data.max_tokens} tokens, with {model.bert.pooling} pooling"
    low, high = data.pixel_range or (0, 255)
    stem = f"patches of {model.patch_size}" if model.patch_size else f"the {model.stem} stem"
    mean, std = (
        ", ".join(f"{x:.3g}" for x in xs or ()) for xs in (model.pixel_mean, model.pixel_std)
    )
    return (
        f"{data.side} × {data.side} × {data.channels}, {data.pixel_type} from {low:g} to {high:g}; "
        f"mean {mean}; std {std}; {stem}"
    )
