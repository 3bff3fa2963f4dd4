"""A trained encoder as a Python function."""

import math
import os
from collections.abc import Sequence

import numpy as np
from PIL import Image

from jaxcl.config.loader import load_config
from jaxcl.data.decoding import decode
from jaxcl.data.decoding.pixel_format import PixelFormat
from jaxcl.data.sources import arrays, text
from jaxcl.data.workers import worker_pool
from jaxcl.features import Embedder
from jaxcl.pipeline.models import (
    open_model,
)
from jaxcl.pipeline.resources import ANY_DEVICES, start_devices
from jaxcl.runtime.errors import JaxclError, unknown
from jaxcl.storage.files import PathLike, as_path

type Example = PathLike | bytes | np.ndarray | Image.Image


class Encoder:
    def __init__(self, workdir: PathLike, step: int | None = None) -> None:
        model, stored, _ = open_model(workdir, step)
        self.experiment = experiment = load_config(stored, ANY_DEVICES)
        self._pixels, mesh = PixelFormat.of(experiment.data), start_devices(experiment)
        precision = experiment.precision_on(mesh)
        self._embedder = Embedder(model, mesh, precision, experiment.features.layers)
        self.widths = self._embedder.widths()

    def __call__(self, examples: Sequence[Example] | np.ndarray, layer: str = "pre") -> np.ndarray:
        """Embeds paths, files' bytes, Pillow images or arrays, or texts, as (examples, width)."""
        if layer not in self.widths:
            raise unknown("layer", layer, self.widths)
        if isinstance(examples, str | bytes | os.PathLike | Image.Image):
            raise JaxclError("give a list of examples, even for one")
        items, data = list(examples), self.experiment.data
        if not items:
            return np.zeros((0, self.widths[layer]), np.float32)

        def load(rows: np.ndarray) -> dict[str, np.ndarray]:
            some = [items[row] for row in rows]
            if self.experiment.is_text:
                return {"tokens": text.tokenise(list(map(str, some)), data)}
            return {"image": np.stack(list(worker_pool(data).map(self._frame, some, rows)))}

        # Few sizes, so that calls with different counts seldom compile.
        size = min(self.experiment.features.batch_size, 4 ** math.ceil(math.log2(len(items)) / 2))
        return self._embedder.embed_all(load, len(items), size, (layer,))[layer]

    def _frame(self, example: Example, row: int) -> np.ndarray:
        name = os.fspath(example) if isinstance(example, str | os.PathLike) else f"example {row}"
        try:
            picture = _as_picture(example, name, self._pixels)
            return decode.frame(picture, (self.experiment.data.side,) * 2, "centre", self._pixels)
        except (OSError, ValueError) as error:
            raise JaxclError(f"cannot read {name}: {error}") from error


def _as_picture(example: Example, name: str, pixels: PixelFormat) -> bytes | np.ndarray:
    if isinstance(example, str | os.PathLike):
        return as_path(example).read_bytes()
    if isinstance(example, Image.Image):
        return decode.upright_pixels(example) if pixels.is_rgb8 else decode.samples_of(example)
    if isinstance(example, bytes):
        return example
    samples = arrays.channels_last(np.asarray(example)[None], name, pixels.channels)
    return (arrays.as_pixels(samples, name) if pixels.is_rgb8 else samples)[0]


def load(workdir: PathLike, *, step: int | None = None) -> Encoder:
    """Gives the encoder of a run, an export or a pretrained model, with its preprocessing.

    Example:
      encoder = jaxcl.load("runs/mine")
      features = encoder(["cat.jpg", "dog.png"])
    """
    return Encoder(workdir, step)
