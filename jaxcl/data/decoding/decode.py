"""From the bytes of an image file to upright pixels."""

import io
import math
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from jaxcl.data.decoding.pixel_format import PixelFormat
from jaxcl.storage.digests import row_digest

Framing = Literal["whole", "centre"]
CENTRE_SHARE = 0.875  # Of the short side, as in ImageNet's usual evaluation.
# Named, because Pillow would hand some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MOST_PIXELS = 2 * (Image.MAX_IMAGE_PIXELS or 0)
_TOO_LARGE = f"more than {_MOST_PIXELS:,} pixels"
_SIDEWAYS = (5, 6, 7, 8)
_INSPECTION_SIDE = 64
# What one decoding of a file finds. Its two digests are of 8-bit RGB, and of its own samples.
FACTS = np.dtype(
    [("digests", "u8", 2), ("size", "i8", 2), ("bands", "i4"), ("type", "S8"), ("range", "f8", 2)]
)
type Facts = Any  # An array of those records, which NumPy's types cannot index by name.


def inspect(content: bytes) -> tuple[Any, ...]:
    """Decodes a whole file, and gives its `FACTS`. Raises if it is broken."""
    samples = _deep_samples(content)
    try:
        image, (width, height) = _decode(content, _INSPECTION_SIDE)
        digest = row_digest(np.asarray(image))
    except (OSError, ValueError):
        if samples is None:
            raise
        digest = 0
    if samples is None:
        return (digest, digest), (height, width), 3, "uint8", (0, 255)
    shape, limits = samples.shape, (samples.min(), samples.max())
    return (digest, row_digest(samples)), shape[:2], shape[2], samples.dtype.name, limits


def frame(
    picture: bytes | np.ndarray, shape: tuple[int, int], framing: Framing, pixels: PixelFormat
) -> np.ndarray:
    """Resizes to `shape` either the whole picture, squashing it, or a square at its centre."""
    samples = picture if isinstance(picture, np.ndarray) else None
    if isinstance(picture, bytes) and not pixels.is_rgb8:
        samples = _deep_samples(picture)
    if samples is None:
        spare = CENTRE_SHARE if framing == "centre" else 1
        image, size = _decode(bytes(picture), math.ceil(max(shape) / spare))
        if pixels.is_rgb8:
            return _resized(image, size, shape, framing)
        samples = np.asarray(image)
    else:
        size = samples.shape[1], samples.shape[0]
    if pixels.is_rgb8:
        return _resized(Image.fromarray(samples), size, shape, framing)
    bands = map(Image.fromarray, np.moveaxis(pixels.to_unit_range(samples), 2, 0).copy())
    resized = np.stack([_resized(band, size, shape, framing) for band in bands], axis=2)
    return np.rint(65535 * resized.clip(0, 1)).astype(np.uint16)


def _resized(
    image: Image.Image, full_size: tuple[int, int], shape: tuple[int, int], framing: Framing
) -> np.ndarray:
    box = None
    if framing == "centre":
        # A picture with no pixels to spare loses none.
        share = min(1, max(CENTRE_SHARE, shape[0] / min(full_size)))
        side, (width, height) = share * min(image.size), image.size
        box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    return np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR, box=box))


def _deep_samples(content: bytes) -> np.ndarray | None:
    """Gives (height, width, bands) for a file that holds more than 8-bit colour."""
    if content.startswith(_TIFF_MARKS):
        import tifffile

        with tifffile.TiffFile(io.BytesIO(content)) as file:
            page = file.pages.first
            if page.imagewidth * page.imagelength > _MOST_PIXELS:
                raise ValueError(_TOO_LARGE)
            is_picture = page.bitspersample == 8 and all(page.extrasamples)  # Those are alpha.
            if page.samplesperpixel > 1 and not is_picture:  # Pillow would drop bits or bands.
                return np.moveaxis(page.asarray(), page.axes.index("S"), 2)
    image = _open(content)
    return samples_of(image) if _is_deep(image) else None


def samples_of(image: Image.Image) -> np.ndarray:
    """Gives upright (height, width, bands), at the image's own depth."""
    return (
        np.asarray(ImageOps.exif_transpose(image))[..., None]
        if _is_deep(image)
        else upright_pixels(image)
    )


def upright_pixels(image: Image.Image) -> np.ndarray:
    return np.asarray(_as_rgb(ImageOps.exif_transpose(image)))


def _open(content: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        is_heic = content[4:11] in (b"ftyphei", b"ftypmif")
        raise ValueError("HEIC: convert it to JPEG" if is_heic else "not an image") from None
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE) from None


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _decode(content: bytes, least_side: int) -> tuple[Image.Image, tuple[int, int]]:
    """Gives the image, which a JPEG decoder may shrink toward `least_side`, and its full size."""
    image = _open(content)
    size = image.size
    image.draft("RGB", (least_side, least_side))
    # Pillow turns a TIFF upright by itself, and already reports that size.
    if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS:
        size = size[::-1]
    ImageOps.exif_transpose(image, in_place=True)
    return _as_rgb(image), size


def _as_rgb(image: Image.Image) -> Image.Image:
    if _is_deep(image):  # Pillow's own conversion would clip these at 255.
        values = np.asarray(image)
        deep = image.mode.startswith("I;16") or values.max() > 255
        top = 65535 if deep else 1 if values.max() <= 1 else 255
        image = Image.fromarray(np.rint(np.clip(values / top, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
