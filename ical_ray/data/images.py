"""Images between their files' bytes and uint8 arrays (N, height, width, channels)."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ical_ray.errors import JobError

ImageSource = bytes | str | os.PathLike[str] | np.ndarray | Image.Image
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
SHORTEST_SIDE = 80  # Inception has no output for less than 75 pixels


def visible_files(folder: Path, pattern: str, suffixes: Sequence[str] = SUFFIXES) -> list[Path]:
    """Images, unless other suffixes are given. Hidden files, and those in hidden folders, are passed over."""
    found = (path for path in folder.glob(pattern) if path.suffix.lower() in suffixes)
    return sorted(path for path in found if not any(part[0] == "." for part in path.relative_to(folder).parts))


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


def _open(image: ImageSource) -> Image.Image:
    if isinstance(image, Image.Image):
        return _eight_bit(image)
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8:
            raise JobError(f"An image array must be uint8, from 0 to 255, not {image.dtype}.")
        return Image.fromarray(image.squeeze(2) if image.shape[2:] == (1,) else image)
    try:
        with Image.open(io.BytesIO(image) if isinstance(image, bytes) else image) as opened:
            return _eight_bit(ImageOps.exif_transpose(opened))
    except OSError as error:
        name = "some bytes" if isinstance(image, bytes) else image
        raise JobError(
            f"Cannot read {name} as an image: {error.strerror or 'the format is unknown or damaged'}."
        ) from None


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would turn all but the darkest of 16 bits white."""
    return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if image.mode.startswith("I;16") else image


def read_checked(path: Path) -> bytes:
    _open(path)
    return path.read_bytes()


def thumbnail(image: ImageSource, pixels: int, kind: str = "PNG") -> bytes:
    """An image file, no larger than a square of this side."""
    small = _open(image).convert("RGB")
    small.thumbnail((pixels, pixels))
    small.save(file := io.BytesIO(), kind)
    return file.getvalue()


def encode(pixels: np.ndarray) -> bytes:
    """One grey (H, W) or RGB (H, W, 3) array as an uncompressed PGM or PPM file."""
    return b"P%d %d %d 255\n" % (5 if pixels.ndim == 2 else 6, pixels.shape[1], pixels.shape[0]) + pixels.tobytes()
