"""Images and labels held in arrays or .npz files."""

import zipfile
import zlib
from collections.abc import Mapping

import numpy as np
from etils import epath

from jaxcl.data.dataset import Source, Split
from jaxcl.data.decoding.pixel_format import PixelFormat, Survey
from jaxcl.data.labels import column_name
from jaxcl.data.settings import DataSettings
from jaxcl.data.splits import match_splits, role_in
from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.runtime.memory import if_memory_runs_out
from jaxcl.storage.digests import row_digests
from jaxcl.storage.files import loadable

type SplitArrays = Mapping[str, Mapping[str, np.ndarray]]
_IMAGE_KEYS = ("image", "images", "x", "X")
_CHANNELS = (1, 3, 4)


def find_files(path: epath.Path, settings: DataSettings) -> dict[str, epath.Path]:
    if not path.is_dir():
        return {"train": path} if path.suffix.lower() == ".npz" else {}
    files = {file.stem: file for file in path.iterdir() if file.suffix.lower() == ".npz"}
    matched = match_splits(files, settings.named_splits()) if files else {}
    return {theirs: files[theirs] for theirs in matched.values()}


def read(files: Mapping[str, epath.Path], settings: DataSettings) -> Source:
    arrays = {name: read_npz(file) for name, file in files.items()}
    if list(arrays) == ["train"]:
        arrays = _by_split(arrays["train"]) or arrays
    return from_arrays(arrays, settings)


def _by_split(arrays: Mapping[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
    """Divides a file of `x_train`, `y_test` and so on, as Keras and MedMNIST save them."""
    splits: dict[str, dict[str, np.ndarray]] = {}
    for key, values in arrays.items():
        role, rest = role_in(key)
        if role:
            splits.setdefault(role, {})[rest] = values
    names = {key: values for key, values in arrays.items() if key.endswith("_names")}
    has_images = splits.get("train", {}).keys() & _IMAGE_KEYS
    return {role: fields | names for role, fields in splits.items()} if has_images else {}


def read_npz(path: epath.Path) -> dict[str, np.ndarray]:
    advice = "use image files or .npy, which are not read whole"
    try:
        with if_memory_runs_out(f"reading {path}", advice), np.load(loadable(path)) as file:
            return dict(file)
    except (ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise not_arrays(path, error) from error


def not_arrays(path: epath.Path, cause: Exception) -> JaxclError:
    advice = "Nothing is unpickled, so save any text with .astype(str)"
    return JaxclError(f"cannot read {path} as arrays of numbers or text ({cause}). {advice}")


def from_arrays(arrays: SplitArrays, settings: DataSettings) -> Source:
    matched = match_splits(arrays, settings.named_splits())
    if not matched:
        raise JaxclError(f"the source has the splits {listing(arrays)}: set data.train_split")
    splits: dict[str, Split] = {}
    names: dict[str, list[str]] = {}
    pixels = None
    for ours, theirs in sorted(matched.items(), key=lambda item: item[0] != "train"):
        fields = {key: np.asarray(value) for key, value in arrays[theirs].items()}
        for key in [key for key in fields if key.endswith("_names")]:
            given = fields.pop(key).astype(str).tolist()
            if names.setdefault(column_name(key.removesuffix("_names")), given) != given:
                raise JaxclError(f"{key} differs between splits: number the classes alike in all")
        splits[ours] = _make_split(theirs, fields, settings, pixels)
        pixels = splits[ours].format
    return Source({name: splits[name] for name in matched}, names)


def _make_split(
    name: str, fields: dict[str, np.ndarray], settings: DataSettings, pixels: PixelFormat | None
) -> Split:
    wanted = [settings.image_key] if settings.image_key else _IMAGE_KEYS
    key = next((key for key in wanted if key in fields), None)
    if key is None:
        raise JaxclError(
            f"split {name!r} has no array {wanted[0]!r}: "
            f"set data.image_key to one of {listing(fields)}"
        )
    what = f"{key!r} of split {name!r}"
    images = channels_last(fields.pop(key), what, settings.channels)
    pixels = pixels or PixelFormat.choose(_survey(images), settings)
    images = as_pixels(images, what) if pixels.is_rgb8 else images
    count = len(images)
    fields = {key: values for key, values in fields.items() if values.ndim}
    for key, values in fields.items():
        if len(values) != count:
            raise JaxclError(f"split {name!r} has {count} images but {len(values)} of {key!r}")
    ids = fields.pop("id", np.char.add(f"{name}/", np.arange(count).astype(f"U{len(str(count))}")))
    return Split(
        images=images,
        positions=np.arange(count),
        ids=ids.astype(str),
        digests=row_digests(images),
        sizes=np.broadcast_to(images.shape[1:3], (count, 2)),
        columns={column_name(key): values for key, values in fields.items()},
        format=pixels,
    )


def channels_last(images: np.ndarray, what: str, channels: int | None = None) -> np.ndarray:
    """Turns grey or channels-first images into (N, H, W, bands)."""
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or not images.size or images.dtype.kind not in "buif":
        raise JaxclError(f"{what} has shape {images.shape}: give (N, height, width, channels)")
    _, first, middle, last = images.shape
    usual = (*_CHANNELS, channels)
    # Failing that, the bands are the odd one out, or else the fewer.
    is_odd = first != middle and (middle == last or first < last)
    return np.moveaxis(images, 1, 3) if last not in usual and (first in usual or is_odd) else images


def _survey(images: np.ndarray) -> Survey:
    low, high = (0.0, 255.0) if images.dtype == np.uint8 else (images.min(), images.max())
    is_deep = images.dtype.kind in "iu" and not 0 <= low <= high <= 255
    return Survey(images.shape[3], images.dtype.name, float(low), float(high), is_deep)


def as_pixels(images: np.ndarray, what: str) -> np.ndarray:
    """Turns grey, RGB or RGBA images, (N, H, W, bands) of any type, into 8-bit RGB."""
    if images.shape[3] not in _CHANNELS:
        raise JaxclError(f"{what} has {images.shape[3]} bands, and data.channels is 3")
    if images.dtype != np.uint8:
        low, high = float(images.min()), float(images.max())
        top = 1 if high <= 1 else 65535 if images.dtype == np.uint16 and high > 255 else 255
        if not 0 <= low <= high <= top:
            raise JaxclError(
                f"{what} runs from {low:g} to {high:g}: give pixels from 0 to 1 or 0 to 255, "
                "not normalised, or set data.pixel_range"
            )
        images = np.rint(images.astype(np.float32) * (255 / top)).astype(np.uint8)
    if images.shape[3] == 4:
        alpha = images[..., 3:] / np.float32(255)
        images = np.rint(images[..., :3] * alpha + 255 * (1 - alpha)).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(images, (*images.shape[:3], 3)))
