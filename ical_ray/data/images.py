"""Images between their files' bytes and uint8 arrays (N, height, width, channels)."""

import io
import os
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps

from ical_ray.config.limits import MAX_PIXELS
from ical_ray.errors import JobError

ImageSource = bytes | str | os.PathLike[str] | np.ndarray | Image.Image
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".pgm", ".ppm"),
    *(".heic", ".heif"),  # Pillow cannot read these, but a phone's photographs should be named, not passed over
)
SHORTEST_SIDE = 80  # Inception has no output for less than 75 pixels


def decode(
    images: Iterable[ImageSource], shape: tuple[int, int, int], interpolation: str = "bilinear", squash: bool = False
) -> np.ndarray:
    """Each image is scaled to cover the shape and cut to it about its centre, or else squashed into it."""
    (height, width, channels), method = shape, Image.Resampling[interpolation.upper()]
    fit = Image.Image.resize if squash else ImageOps.fit
    fitted = (fit(_open(image).convert("L" if channels == 1 else "RGB"), (width, height), method) for image in images)
    return np.array([np.asarray(image) for image in fitted], dtype=np.uint8).reshape(-1, *shape)


def decode_whole(image: ImageSource, longest_side: int) -> tuple[np.ndarray, tuple[int, int]]:
    """One RGB image (H, W, 3), uncut and shrunk only if it is longer than that; and its former width and height."""
    opened = _open(image).convert("RGB")
    scale = min(longest_side / max(opened.size), 1)
    width, height = (max(round(scale * side), SHORTEST_SIDE) for side in opened.size)
    return np.array(opened.resize((width, height), Image.Resampling.BILINEAR)), opened.size


def checked(content: bytes, name: str = "some bytes") -> bytes:
    _open(content, name)
    return content


def size_of(content: bytes) -> tuple[int, int]:
    """Width and height as stored, from the file's header alone."""
    with Image.open(io.BytesIO(content)) as opened:
        return opened.size


def _open(image: ImageSource, name: str = "some bytes") -> Image.Image:
    """Upright and in 8 bits, grey or RGB."""
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8:
            raise JobError(f"An image array must be uint8, from 0 to 255, not {image.dtype}.")
        image = Image.fromarray(image.squeeze(2) if image.shape[2:] == (1,) else image)
    if not isinstance(image, bytes | str | os.PathLike | Image.Image):
        raise JobError(f"This model reads images, and was given {image!r:.60} ({type(image).__name__}).")
    name = name if isinstance(image, bytes) else "a PIL image" if isinstance(image, Image.Image) else str(image)
    try:
        if isinstance(image, Image.Image):
            return _plain(image)
        with Image.open(io.BytesIO(image) if isinstance(image, bytes) else image) as opened:
            return _plain(opened)
    except Image.DecompressionBombError:
        raise JobError(f"{name} has more than {MAX_PIXELS:,} pixels, which is the limit.") from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        cause = getattr(error, "strerror", None) or "the format is unknown or damaged"
        raise JobError(f"Cannot read {name} as an image: {cause}.") from None


def _plain(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    image.load()
    with suppress(Exception):  # garbled EXIF, above sound pixels
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow's own conversion would turn all but the darkest of 16 bits white
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.mode == "F" and (values := np.asarray(image)).max() <= 1:
        return Image.fromarray(values * 255).convert("L")
    if image.has_transparency_data:  # what lies under a clear pixel is arbitrary, and often black like the drawing
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def thumbnail(image: ImageSource, pixels: int, kind: str = "PNG") -> bytes:
    """An image file, no larger than a square of this side."""
    small = _open(image).convert("RGB")
    small.thumbnail((pixels, pixels))
    small.save(file := io.BytesIO(), kind)
    return file.getvalue()


def encode(pixels: np.ndarray) -> bytes:
    """One grey (H, W) or RGB (H, W, 3) array as an uncompressed PGM or PPM file."""
    return b"P%d %d %d 255\n" % (5 if pixels.ndim == 2 else 6, pixels.shape[1], pixels.shape[0]) + pixels.tobytes()
