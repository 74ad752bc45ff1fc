"""Loads the images that a table's cells hold or name."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ical_ray.data.image import images
from ical_ray.errors import JobError
from ical_ray.io.paths import Location

# Files are loaded in chunks. The first is small, since nothing is known yet of the files' sizes.
FIRST_CHUNK_FILES = 2
MAX_CHUNK_FILES = 64
MAX_CHUNK_BYTES = 2**28
THREADS = 16  # whatever the cores, since each thread keeps some of the memory that it has used
BAD_IMAGE_ADVICE = "Mend or remove it, or set data.skip_bad_images=true."


def image_source(cell: Any, table: Location) -> bytes | Location:
    """Return the bytes that a cell holds, or the file that it names. Hugging Face stores either in a dict."""
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes | Location):
        return cell
    if not isinstance(cell, str) or not cell.strip() or "\0" in cell:
        raise JobError(f"Expected an image's path or bytes, not {cell!r:.60}.")
    return table.beside(cell.strip())


def loaded_images(cells: Sequence[Any], table: Location, check: bool = True) -> Iterator[bytes | JobError]:
    """Yield the content of each cell's image, or the error that it caused. With `check`, an image must also decode."""

    def load(cell: Any) -> bytes | JobError:
        try:
            source = image_source(cell, table)
            content = source if isinstance(source, bytes) else source.read()
            name = "some bytes" if isinstance(source, bytes) else str(source)
            return images.checked(content, name) if check else content
        except JobError as error:
            return error

    pool = ThreadPoolExecutor(THREADS)
    start = 0
    chunk_size = FIRST_CHUNK_FILES
    largest_bytes = 1
    try:
        while start < len(cells):
            for content in pool.map(load, cells[start : start + chunk_size]):
                if isinstance(content, bytes):
                    largest_bytes = max(largest_bytes, len(content))
                yield content
            start += chunk_size
            files_that_fit = max(MAX_CHUNK_BYTES // largest_bytes, 1)
            chunk_size = min(files_that_fit, MAX_CHUNK_FILES)
    finally:
        pool.shutdown(cancel_futures=True)
