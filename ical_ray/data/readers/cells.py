"""A table's cell, or a file, → the text or the image that a model is given."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ical_ray.data.image import images
from ical_ray.errors import JobError
from ical_ray.io.paths import Location

FILES_AT_FIRST, FILES_AT_ONCE = 2, 64
BYTES_AT_ONCE = 2**28
THREADS = 16  # whatever the cores, since each thread keeps some of the memory that it has used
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


def loaded_images(cells: Sequence[Any], table: Location, check: bool = True) -> Iterator[bytes | JobError]:
    """Each file's content, or what is wrong with it. To `check` it is to see that it decodes."""

    def load(cell: Any) -> bytes | JobError:
        try:
            source = image_in(cell, table)
            content, name = (source, "some bytes") if isinstance(source, bytes) else (source.read(), str(source))
            return images.checked(content, name) if check else content
        except JobError as error:
            return error

    pool = ThreadPoolExecutor(THREADS)
    start, count, largest = 0, FILES_AT_FIRST, 1
    try:
        while start < len(cells):
            for content in pool.map(load, cells[start : start + count]):
                if isinstance(content, bytes):
                    largest = max(largest, len(content))
                yield content
            start += count
            count = min(max(BYTES_AT_ONCE // largest, 1), FILES_AT_ONCE)  # large files are read a few at a time
    finally:
        pool.shutdown(cancel_futures=True)
