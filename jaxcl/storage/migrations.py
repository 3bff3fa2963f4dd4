"""Brings records of version 1 up to version 2, in memory. The files stay as they are."""

from collections.abc import Callable
from typing import Any

from jaxcl.runtime.dotted import flatten, nest

type Record = dict[str, Any]

_RGB8 = {"channels": 3, "pixel_type": "uint8", "pixel_range": None}
_DEFAULTS_OF_1 = {
    "data.image_size": 32,
    "model.stem": "auto",
    "model.patch_size": None,
    "model.pixel_mean": [0.485, 0.456, 0.406],
    "model.pixel_std": [0.229, 0.224, 0.225],
    "model.bert.pooling": "mean",
}


def _with_input_spec(record: Record) -> Record:
    """Version 1 read every image as 8-bit RGB, and took no setting from weights or data."""
    pixels = {f"data.{key}": value for key, value in _RGB8.items()}
    settings = flatten(record["config"]) | pixels
    inferred = [key for key, value in _DEFAULTS_OF_1.items() if settings[key] == value]
    return record | {"config": nest(settings), "inferred": [*inferred, *pixels]}


def _export_with_input_spec(about: Record) -> Record:
    """Only the counterpart tells the stem. Without one, it is left to follow the image's size."""
    stem, twin = None, about["counterpart"] or {}
    if "unit_strides" in twin:
        stem = "small" if twin["unit_strides"] or twin["small_resnet_stem"] else "large"
    spec = {"stem": stem, "patch_size": twin.get("arguments", {}).get("patch_size")}
    return about | spec | {"preprocessing": about["preprocessing"] | _RGB8}


FROM_VERSION_1: dict[str, Callable[[Record], Record]] = {
    "run": _with_input_spec,
    "checkpoint": _with_input_spec,
    "export": _export_with_input_spec,
}
