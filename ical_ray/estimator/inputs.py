"""An estimator's `X` as a table: a frame as it is, and texts or images as its one column."""

import io
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image, ImageOps

from ical_ray.config.keys import Keys
from ical_ray.data.image.images import SUFFIXES
from ical_ray.errors import JobError
from ical_ray.io.frames import Frame, as_frame
from ical_ray.io.paths import locate

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_EXPECTED = "X should be a list, an array or a Series of texts or of images, or a DataFrame with a column of them"


def frame_of(X: Any, keys: Keys) -> tuple[Frame, Keys]:
    """Return `X` as a frame, and the key that names its column if that was made here."""
    if hasattr(X, "columns"):
        return as_frame(X, "X", "X"), {}
    if keys.get("data.text_columns"):
        raise JobError("data.text_columns names several columns, so X should be a DataFrame that has them.")
    items = _items_of(X)
    if _are_images(items, keys):
        key = "data.image_column"
        name = keys.get(key, "image")
        cells = _image_cells(items)
    else:
        key = "data.text_column"
        name = keys.get(key, "text")
        cells = _text_cells(items)
    return as_frame(pa.table({name: cells}), "X", "X"), {key: name}


def _items_of(X: Any) -> list[Any]:
    is_one_input = isinstance(X, str | bytes)
    if is_one_input or isinstance(X, Mapping | set) or not isinstance(X, Iterable) or hasattr(X, "toarray"):
        raise JobError(f"{_EXPECTED}, not a {type(X).__name__}.")
    if isinstance(X, pa.Array | pa.ChunkedArray):
        return X.to_pylist()
    if isinstance(X, np.ndarray) and X.ndim == 2:
        if X.shape[1] != 1:
            raise JobError(f"{_EXPECTED}, not a matrix of shape {X.shape}. Images have a height and a width each.")
        return X[:, 0].tolist()  # as a pipeline's earlier steps hand over one column
    return list(X)


def _are_images(items: list[Any], keys: Keys) -> bool:
    """Go by the keys, and else by the inputs. A text that ends as an image file's name does is a path."""
    if keys.get("data.image_column") or keys.get("data.image_root"):
        return True
    if keys.get("data.text_column"):
        return False
    if any(isinstance(item, bytes | os.PathLike | Image.Image | np.ndarray) for item in items):
        return True
    return sum(isinstance(item, str) and item.lower().endswith(SUFFIXES) for item in items) > len(items) / 2


def _text_cells(items: list[Any]) -> pa.Array:
    try:
        return pa.array(items, pa.large_string(), from_pandas=True)  # which takes NaN and NA for None
    except (pa.ArrowException, UnicodeError) as error:
        raise JobError(f"{_EXPECTED}. One of its texts is none: {str(error)[:200]}.") from None


def _image_cells(items: list[Any]) -> pa.Array:
    if all(isinstance(item, str | os.PathLike) for item in items):
        return pa.array(map(os.fspath, items), pa.large_string())
    return pa.array([_file_of(item, position) for position, item in enumerate(items)], pa.large_binary())


def _file_of(image: Any, position: int) -> bytes:
    """Return an image as a file's content, without loss."""
    if isinstance(image, bytes):
        return image
    if isinstance(image, str | os.PathLike):
        return locate(image).read()
    if isinstance(image, Image.Image):
        return _saved(ImageOps.exif_transpose(image))
    if not isinstance(image, np.ndarray):
        raise JobError(f"{_EXPECTED}. At position {position} it has a {type(image).__name__} among images.")
    if image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)) or image.dtype.kind not in "iuf":
        raise JobError(
            f"X has an array of {image.dtype} and shape {image.shape} at position {position}. An image is numbers of "
            "shape (H, W), or (H, W, C) with 1, 3 or 4 channels."
        )
    pixels = image.squeeze(2) if image.shape[2:] == (1,) else image
    return _saved(Image.fromarray(pixels)) if pixels.dtype == np.uint8 else _deep_file(pixels)


def _saved(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG" if image.mode in _PNG_MODES else "TIFF", compress_level=1)
    return file.getvalue()


def _deep_file(pixels: np.ndarray) -> bytes:
    """Return a TIFF file of floats, whose scale the model then learns as it does for any deep image."""
    import cv2

    if pixels.ndim == 3:
        pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]  # OpenCV's order
    uncompressed = [cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_NONE]  # its default for floats is lossy
    _, content = cv2.imencode(".tiff", np.ascontiguousarray(pixels, np.float32), uncompressed)
    return content.tobytes()
