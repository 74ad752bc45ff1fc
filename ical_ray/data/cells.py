"""A table's cell, or a file, → the text or the image that a model is given."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ical_ray.data import images
from ical_ray.data.locations import Location
from ical_ray.errors import JobError

SKIPPING = "Mend or remove it, or set data.skip_bad_images=true."


def image_in(cell: Any, table: Location) -> bytes | Location:
    """A path, a file's bytes, or either as Hugging Face stores them."""
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes | Location):
        return cell
    if not isinstance(cell, str) or not cell.strip() or "\0" in cell:
        raise JobError(f"Expected an image's path or bytes, not {cell!r:.60}.")
    return table.beside(cell.strip())


def loaded_images(cells: Iterable[Any], table: Location) -> Iterator[bytes | JobError]:
    """Each file's content once it is known to decode, or what is wrong with it."""

    def load(cell: Any) -> bytes | JobError:
        try:
            source = image_in(cell, table)
            return images.checked(source) if isinstance(source, bytes) else images.checked(source.read(), str(source))
        except JobError as error:
            return error

    pool = ThreadPoolExecutor()
    try:
        yield from pool.map(load, cells)
    finally:
        pool.shutdown(cancel_futures=True)
