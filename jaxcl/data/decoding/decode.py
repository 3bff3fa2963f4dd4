"""From the bytes of an image file to upright RGB pixels."""

import io
import math
from typing import Literal

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from jaxcl.storage.digests import row_digest

Framing = Literal["whole", "centre"]
CENTRE_SHARE = 0.875  # Of the short side, as in ImageNet's usual evaluation.
# Named, because Pillow would hand some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")
_SIDEWAYS = (5, 6, 7, 8)
_INSPECTION_SIDE = 64


def inspect(content: bytes) -> tuple[int, int, int]:
    """Decodes a whole file, and gives its digest, height and width. Raises if it is broken."""
    image, (width, height) = _decode(content, _INSPECTION_SIDE)
    return row_digest(np.asarray(image)), height, width


def frame(picture: bytes | np.ndarray, shape: tuple[int, int], framing: Framing) -> np.ndarray:
    """Resizes to `shape` either the whole picture, squashing it, or a square at its centre."""
    if isinstance(picture, np.ndarray):
        image = Image.fromarray(picture)
        size = image.size
    else:
        spare = CENTRE_SHARE if framing == "centre" else 1
        image, size = _decode(picture, math.ceil(max(shape) / spare))
    box = None
    if framing == "centre":
        # A picture with no pixels to spare loses none.
        share = min(1, max(CENTRE_SHARE, shape[0] / min(size)))
        side, (width, height) = share * min(image.size), image.size
        box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    return np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR, box=box))


def upright_pixels(image: Image.Image) -> np.ndarray:
    return np.asarray(_as_rgb(ImageOps.exif_transpose(image)))


def _decode(content: bytes, least_side: int) -> tuple[Image.Image, tuple[int, int]]:
    """Gives the image, which a JPEG decoder may shrink toward `least_side`, and its full size."""
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        is_heic = content[4:11] in (b"ftyphei", b"ftypmif")
        raise ValueError("HEIC: convert it to JPEG" if is_heic else "not an image") from None
    except Image.DecompressionBombError:
        raise ValueError(f"more than {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels") from None
    size = image.size
    image.draft("RGB", (least_side, least_side))
    # Pillow turns a TIFF upright by itself, and already reports that size.
    if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS:
        size = size[::-1]
    ImageOps.exif_transpose(image, in_place=True)
    return _as_rgb(image), size


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        values = np.asarray(image)
        deep = image.mode.startswith("I;16") or values.max() > 255
        top = 65535 if deep else 1 if values.max() <= 1 else 255
        image = Image.fromarray(np.rint(np.clip(values / top, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
