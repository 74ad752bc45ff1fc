"""Reads the full values of images that are not unsigned 8-bit. Pillow would cut colour to 8 bits, so OpenCV helps."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageFile

from ical_ray.data.image import tiff


@dataclass(frozen=True)
class DeepImage:
    """An image whose values are not unsigned 8-bit, before they are mapped to that."""

    values: np.ndarray  # grey (H, W) or RGB (H, W, 3), of any type of number
    alpha: np.ndarray | None = None  # (H, W) uint8
    orientation: int = 1  # as in EXIF

    @classmethod
    def of_array(cls, array: np.ndarray, orientation: int = 1) -> "DeepImage":
        """Build one from grey or RGB values, each with or without alpha as a last channel."""
        array = np.atleast_3d(array)
        alpha = None
        if array.shape[2] in (2, 4):
            alpha = _alpha_in_8_bits(array[..., -1])
            array = array[..., :-1]
        return cls(array[..., 0] if array.shape[2] == 1 else array, alpha, orientation)


def read_file(content: bytes, header: ImageFile.ImageFile | None) -> DeepImage | None:
    """Read the file's image, or return None if it has 8 bits. `header` is the file as Pillow opens it, if it can."""
    tags = tiff.tags_of(content)
    if tags and tiff.is_deep(tags):
        array = tiff.read(content, tags)
        if array is not None:
            return DeepImage.of_array(array, tags.get(ExifTags.Base.Orientation, 1))
    if header is None:
        return None
    if _has_deep_colour(content, header):
        array = tiff.opencv_decode(content)
        if array is not None:
            return DeepImage.of_array(array, orientation_of(header))
    return from_pillow(header)


def from_pillow(image: Image.Image) -> DeepImage | None:
    """Return the values of a Pillow image in an integer or float mode, or None for any other mode."""
    if not image.mode.startswith(("I", "F")):
        return None
    values = np.asarray(image)
    alpha = None
    if "transparency" in image.info:  # one value stands for transparent
        alpha = (values != image.info["transparency"]) * np.uint8(255)
    return DeepImage(values, alpha, orientation_of(image))


def _has_deep_colour(content: bytes, header: ImageFile.ImageFile) -> bool:
    """Whether the file has more than the 8 bits that Pillow would give."""
    if header.mode not in ("LA", "RGB", "RGBA"):
        return False
    if header.format == "PNG":
        return content[24] == 16  # the bit depth in IHDR, which is the first chunk
    if header.format == "PPM":
        arguments = header.tile[0].args
        return isinstance(arguments, tuple) and arguments[-1] > 255  # the file's largest value
    if header.format == "JPEG2000":
        box = content.find(b"ihdr")
        return box >= 0 and content[box + 14] & 0x7F >= 8  # the bit depth, less one
    return False


def orientation_of(image: Image.Image) -> int:
    with suppress(Exception):  # garbled EXIF, above sound pixels
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    return 1


def _alpha_in_8_bits(alpha: np.ndarray) -> np.ndarray:
    """Scale alpha to 8 bits. The image's largest value counts as opaque, since a file may not use its type's range."""
    alpha = np.nan_to_num(alpha.astype(np.float32)).clip(min=0)
    return (alpha * (255 / (alpha.max() or 1))).round().astype(np.uint8)
