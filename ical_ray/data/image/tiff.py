"""TIFF files of more than 8 bits, many of which Pillow cannot open: their tags and their values."""

import io
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import TiffImagePlugin as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2

Tags = Mapping[int, Any]

# Photometric interpretations. 0 is grey too.
GREY = 1
RGB = 2
# Sample formats.
UNSIGNED = 1
FLOAT = 3
NEW_SUBFILE_TYPE = 254  # a tag that Pillow has no name for
PREVIEW_OR_MASK = 0b101  # its bits
LONG = 4  # the field type of 32-bit numbers
BLOCKS = (Tag.STRIPOFFSETS, Tag.STRIPBYTECOUNTS, Tag.TILEOFFSETS, Tag.TILEBYTECOUNTS)
LAYOUT = (
    *(Tag.IMAGEWIDTH, Tag.IMAGELENGTH, Tag.ROWSPERSTRIP, Tag.TILEWIDTH, Tag.TILELENGTH, *BLOCKS),
    *(Tag.COMPRESSION, Tag.PREDICTOR, Tag.FILLORDER),
)


def tags_of(content: bytes) -> ImageFileDirectory_v2 | None:
    """Return the tags of the first page, or None if this is no TIFF file."""
    if content[:4] not in Tag.PREFIXES:
        return None
    is_big = content[2] == 43
    tags = ImageFileDirectory_v2(content[: 16 if is_big else 8])
    _load_next(content, tags)
    return tags


def has_further_pages(content: bytes, tags: ImageFileDirectory_v2) -> bool:
    """Whether a later page is a picture of its own, and not a preview or a mask. `tags` is moved on to it."""
    seen = set[int]()
    while tags.next and tags.next not in seen:
        seen.add(tags.next)
        _load_next(content, tags)
        if Tag.IMAGEWIDTH in tags and not tags.get(NEW_SUBFILE_TYPE, 0) & PREVIEW_OR_MASK:
            return True
    return False


def is_deep(tags: Tags) -> bool:
    """Whether it is grey or RGB, with or without alpha, in whole bytes of another type than unsigned 8-bit."""
    bits, kind = _number_type(tags)
    photometric = tags.get(Tag.PHOTOMETRIC_INTERPRETATION, GREY)
    colours = tags.get(Tag.SAMPLESPERPIXEL, 1)
    if _has_alpha(tags):
        colours -= 1
    is_picture = photometric == RGB or (photometric <= GREY and colours in (1, 3))
    return is_picture and bits in (8, 16, 32, 64) and (bits, kind) != (8, UNSIGNED)


def read(content: bytes, tags: Tags) -> np.ndarray | None:
    """Read the first page as it is stored, (H, W, channels) with any alpha last. None if OpenCV cannot decode it.

    OpenCV misreads channels that lie in planes, and grey with alpha. So it is given those as plain grey images.
    """
    samples = tags.get(Tag.SAMPLESPERPIXEL, 1)
    layout = {tag: np.atleast_1d(tags[tag]) for tag in LAYOUT if tag in tags}
    if tags.get(Tag.PLANAR_CONFIGURATION, 1) == 2:
        array = _read_planes(content, tags, layout, samples)
    elif samples == 2:
        array = _read_pairs(content, tags, layout)
    else:
        array = _decode(content, tags, layout, samples)
    if array is None:
        return None
    return array if _has_alpha(tags) and samples <= 4 else array[..., :3]


def opencv_decode(content: bytes) -> np.ndarray | None:
    """Decode any file's values as (H, W, channels), in the order RGBA. None if OpenCV cannot decode it."""
    import cv2  # slow to import, and 8-bit images do without it

    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        array = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    finally:
        cv2.utils.logging.setLogLevel(level)
    if array is None:
        return None
    array = np.atleast_3d(array)
    if array.shape[2] >= 3:
        array[..., [0, 2]] = array[..., [2, 0]]
    return array


def _load_next(content: bytes, tags: ImageFileDirectory_v2) -> None:
    file = io.BytesIO(content)
    file.seek(tags.next)
    tags.load(file)


def _number_type(tags: Tags) -> tuple[int, int]:
    """Return the bits of a sample, and its format."""
    return tags.get(Tag.BITSPERSAMPLE, (1,))[0], tags.get(Tag.SAMPLEFORMAT, (UNSIGNED,))[0]


def _has_alpha(tags: Tags) -> bool:
    return any(tags.get(Tag.EXTRASAMPLES, ()))  # 0 is a band of no stated meaning


def _read_planes(content: bytes, tags: Tags, layout: Tags, samples: int) -> np.ndarray | None:
    planes = []
    for plane in range(min(samples, 4)):
        blocks = {tag: np.split(layout[tag], samples)[plane] for tag in BLOCKS if tag in layout}
        array = _decode(content, tags, {**layout, **blocks}, samples=1)
        if array is None:
            return None
        planes.append(array)
    return np.dstack(planes)


def _read_pairs(content: bytes, tags: Tags, layout: Tags) -> np.ndarray | None:
    """Read grey and alpha as one grey image of twice the width."""
    predictor = tags.get(Tag.PREDICTOR, 1)
    doubled = {tag: 2 * layout[tag] for tag in (Tag.IMAGEWIDTH, Tag.TILEWIDTH) if tag in layout}
    array = _decode(content, tags, {**layout, **doubled, Tag.PREDICTOR: [1]}, samples=1)
    if array is None or predictor > 2:
        return None
    array = array.reshape(len(array), -1, 2)
    if predictor == 2:  # each value is stored as the step from its left neighbour in the tile
        width = tags.get(Tag.TILEWIDTH, array.shape[1])
        for left in range(0, array.shape[1], width):
            tile = array[:, left : left + width]
            np.cumsum(tile, axis=1, dtype=tile.dtype, out=tile)
    return array


def _decode(content: bytes, tags: Tags, layout: Tags, samples: int) -> np.ndarray | None:
    bits, kind = _number_type(tags)
    is_half = (bits, kind) == (16, FLOAT)  # which OpenCV does not know
    described = {
        Tag.BITSPERSAMPLE: [bits],
        Tag.SAMPLEFORMAT: [UNSIGNED if is_half else kind],
        Tag.SAMPLESPERPIXEL: [samples],
        Tag.PHOTOMETRIC_INTERPRETATION: [GREY if samples == 1 else RGB],
    }
    array = opencv_decode(_with_tags(content, {**layout, **described}))
    return array.view(np.float16) if is_half and array is not None else array


def _with_tags(content: bytes, tags: Mapping[int, Sequence[int]]) -> bytes:
    """Return the same file, with a new directory at its end that holds just these tags, each as 32-bit numbers."""
    order = "<" if content.startswith(b"II") else ">"
    lists_start = len(content) + 2 + 12 * len(tags) + 4
    directory = struct.pack(f"{order}H", len(tags))
    lists = b""  # the values of the tags that have several, which follow the directory
    for tag, values in sorted(tags.items()):
        value = values[0]
        if len(values) > 1:
            value = lists_start + len(lists)
            lists += struct.pack(f"{order}{len(values)}I", *values)
        directory += struct.pack(f"{order}HHII", tag, LONG, len(values), value)
    header = content[:2] + struct.pack(f"{order}HI", 42, len(content))
    return b"".join([header, memoryview(content)[len(header) :], directory, bytes(4), lists])
