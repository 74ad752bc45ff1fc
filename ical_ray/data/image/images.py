"""Images between their files' bytes and uint8 arrays (N, height, width, channels)."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps
from PIL.JpegImagePlugin import JpegImageFile

from ical_ray.config.limits import MAX_PIXELS
from ical_ray.data.image import deep_images, tiff
from ical_ray.data.image.decoding import DEFAULT_DECODING, Decoding, Range, range_of
from ical_ray.data.image.deep_images import DeepImage
from ical_ray.data.image.pixel_budget import PixelBudget
from ical_ray.errors import JobError

ImageSource = bytes | str | os.PathLike[str] | np.ndarray | Image.Image
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".pgm", ".ppm"),
    *(".heic", ".heif"),  # Pillow cannot read these, but a phone's photographs should be named, not skipped
)
SHORTEST_SIDE = 80  # Inception has no output for less than 75 pixels
JPEG_MARGIN = 2  # a reduced JPEG keeps this many times the pixels that are wanted along each side
_FULL_SIZE = (0, 0)  # the key in `info` of a reduced image's own size. A file can set only keys that are strings.
_budget = PixelBudget()


def decode(
    images: Iterable[ImageSource],
    shape: tuple[int, int, int],
    interpolation: str = "bilinear",
    squash: bool = False,
    decoding: Decoding = DEFAULT_DECODING,
) -> np.ndarray:
    """Decode images to one shape. Each is scaled to cover it and centre-cropped, or with `squash` resized to it."""
    height, width, channels = shape
    method = Image.Resampling[interpolation.upper()]
    fit = Image.Image.resize if squash else ImageOps.fit
    fitted = []
    for source in images:
        with _open_image(source, decoding, "L" if channels == 1 else "RGB", max(height, width)) as image:
            fitted.append(np.asarray(fit(image, (width, height), method)))
    return np.array(fitted, dtype=np.uint8).reshape(-1, *shape)


def decode_whole(
    source: ImageSource, longest_side: int, decoding: Decoding = DEFAULT_DECODING
) -> tuple[np.ndarray, tuple[int, int]]:
    """Return an uncropped RGB image (H, W, 3), shrunk to `longest_side` if longer, and its original size (W, H)."""
    with _open_image(source, decoding, "RGB", longest_side) as image:
        size = image.info.get(_FULL_SIZE, image.size)
        scale = min(longest_side / max(size), 1)
        width, height = (max(round(scale * side), SHORTEST_SIDE) for side in size)
        return np.array(image.resize((width, height), Image.Resampling.BILINEAR)), size


def thumbnail(source: ImageSource, pixels: int, decoding: Decoding, kind: str = "PNG") -> bytes:
    """Return an image file, no larger than a square of this side."""
    with _open_image(source, decoding, "RGB", pixels) as image:
        image.thumbnail((pixels, pixels))
        file = io.BytesIO()
        image.save(file, kind)
    return file.getvalue()


def checked(content: bytes, name: str = "some bytes") -> bytes:
    """Return the content if it decodes, and else raise a `JobError` that has its name."""
    with _explaining_errors(name), _open_header(content) as header:
        if header is None:
            _read_without_pillow(content)
        else:
            header.draft(None, (1, 1))  # a JPEG file is still read to its end, at an eighth of its size
            header.load()
            DEFAULT_DECODING.of_plain(header.crop((0, 0, 1, 1)))
    return content


def size_of(content: bytes) -> tuple[int, int]:
    """Return the width and height as stored, from the file's header alone."""
    return _header_and_size(content)[1]


def deep_range_of(content: bytes) -> Range | None:
    """Return the range of a file's values, or None if it has 8 bits, in which case only its header is read."""
    with _explaining_errors("some bytes"), _open_header(content) as header:
        image = deep_images.read_file(content, header)
        return range_of(image) if image else None


@contextmanager
def _open_image(source: ImageSource, decoding: Decoding, mode: str, side: int | None = None) -> Iterator[Image.Image]:
    """Yield the image upright, in 8 bits and in this mode. The caller may change it, until the block frees it.

    If the caller will shrink it to a `side`, a much larger JPEG file is decoded at 1/2, 1/4 or 1/8 of its size.
    """
    if isinstance(source, np.ndarray):
        yield _in_mode(_from_array(source, decoding), mode)
    elif isinstance(source, Image.Image):
        with _explaining_errors("a PIL image"):
            _check_size(source.size)
            yield _in_mode(_from_pillow(source.copy(), decoding), mode)
    elif isinstance(source, bytes | str | os.PathLike):
        with _explaining_errors("some bytes" if isinstance(source, bytes) else str(source)):
            content = source if isinstance(source, bytes) else Path(source).read_bytes()
            with (
                _open_header(content) as header,
                closing(_in_mode(_from_file(content, header, decoding, side), mode)) as image,
            ):
                yield image
    else:
        raise JobError(f"This model reads images, and was given {source!r:.60} ({type(source).__name__}).")


@contextmanager
def _explaining_errors(name: str) -> Iterator[None]:
    """Turn any failure to read an image into a `JobError` that names it."""
    try:
        yield
    except Image.DecompressionBombError:
        raise JobError(f"{name} has more than {MAX_PIXELS:,} pixels, which is the limit.") from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        cause = getattr(error, "strerror", None) or "the format is unknown or damaged"
        raise JobError(f"Cannot read {name} as an image: {cause}.") from None


@contextmanager
def _open_header(content: bytes) -> Iterator[ImageFile.ImageFile | None]:
    """Wait until there is room for the pixels, and yield the file unread, or None for a TIFF that Pillow refuses."""
    header, size = _header_and_size(content)
    _check_size(size)
    with _budget.holding(size[0] * size[1]):
        try:
            yield header
        finally:
            if header is not None:
                header.close()


def _header_and_size(content: bytes) -> tuple[ImageFile.ImageFile | None, tuple[int, int]]:
    try:
        header = Image.open(io.BytesIO(content))
    except Image.UnidentifiedImageError:
        tags = tiff.tags_of(content)
        if tags is None:
            raise
        return None, (tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength])
    return header, header.size


def _check_size(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Image.DecompressionBombError


def _read_without_pillow(content: bytes) -> DeepImage:
    image = deep_images.read_file(content, None)
    if image is None:
        raise OSError(0, "it is a damaged TIFF file, or its bands are not grey or RGB")
    return image


def _from_file(content: bytes, header: ImageFile.ImageFile | None, decoding: Decoding, side: int | None) -> Image.Image:
    if header is None:
        return _from_deep(_read_without_pillow(content), decoding)
    if side and decoding.version > 1 and isinstance(header, JpegImageFile):
        return _from_jpeg(header, decoding, side)
    deep = deep_images.read_file(content, header) if decoding.version > 1 else None
    return _from_deep(deep, decoding) if deep else _from_pillow(header, decoding)


def _from_jpeg(header: JpegImageFile, decoding: Decoding, side: int) -> Image.Image:
    full_size = header.size
    is_on_its_side = deep_images.orientation_of(header) in (5, 6, 7, 8)
    _, box = header.draft(None, (JPEG_MARGIN * side, JPEG_MARGIN * side)) or (None, (0, 0, *full_size))
    image: Image.Image = header
    if box[2:] != header.size:  # the decoder has rounded its size up, and the picture ends within the last pixels
        image = header.resize(header.size, Image.Resampling.BICUBIC, box)
    image = _from_pillow(image, decoding)
    image.info[_FULL_SIZE] = full_size[::-1] if is_on_its_side else full_size
    return image


def _from_pillow(image: Image.Image, decoding: Decoding) -> Image.Image:
    image.load()
    deep = deep_images.from_pillow(image) if decoding.version > 1 else None
    return _from_deep(deep, decoding) if deep else decoding.of_plain(_turn_upright(image))


def _from_array(array: np.ndarray, decoding: Decoding) -> Image.Image:
    """Convert an array. Other types than uint8 need a model that knows their scale: floats may run to 1 or to 255."""
    is_deep = array.dtype != np.uint8
    if is_deep and not (decoding.window and array.dtype.kind in "iuf"):
        raise JobError(f"An image array must be uint8, from 0 to 255, not {array.dtype}.")
    with _explaining_errors("an array"):
        _check_size(array.shape[1::-1])
        if is_deep:
            return decoding.of_deep(DeepImage.of_array(array))
        return decoding.of_plain(Image.fromarray(array.squeeze(2) if array.shape[2:] == (1,) else array))


def _from_deep(deep: DeepImage, decoding: Decoding) -> Image.Image:
    image = decoding.of_deep(deep)
    image.getexif()[ExifTags.Base.Orientation] = deep.orientation
    return _turn_upright(image)


def _turn_upright(image: Image.Image) -> Image.Image:
    with suppress(Exception):  # garbled EXIF, above sound pixels
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)  # which would copy it either way


def encode(pixels: np.ndarray) -> bytes:
    """Return one grey (H, W) or RGB (H, W, 3) array as an uncompressed PGM or PPM file."""
    magic = b"P5" if pixels.ndim == 2 else b"P6"
    height, width = pixels.shape[:2]
    return b"%s %d %d 255\n" % (magic, width, height) + pixels.tobytes()
