"""An array that lies in Parquet files, of which any rows can be read without the rest.

Each file holds consecutive rows, a binary cell for each. A row group is a chunk: the least that is read at once.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

CHUNK_BYTES = 2**17
CHUNK_ROWS = 64
# A window is what is held and shuffled at once. Its many chunks mix even rows that are sorted by class.
WINDOW_BYTES = 2**26
WINDOW_ROWS = 2**16
READING_THREADS = 16


def chunk_rows_for(row_bytes: int) -> int:
    return min(max(CHUNK_BYTES // row_bytes, 1), CHUNK_ROWS)


def window_rows_for(row_bytes: int) -> int:
    return max(min(WINDOW_BYTES // row_bytes, WINDOW_ROWS), 1)


def name_of(first_row: int) -> str:
    return f"{first_row:012d}.parquet"


def serialised(batch: pa.Table, row_bytes: int) -> Iterator[tuple[int, pa.Buffer]]:
    """Yield the first row and the Parquet file's content, for each stretch of consecutive rows."""
    rows = batch["row"].to_numpy()
    edges = [0, *(1 + np.flatnonzero(np.diff(rows) != 1)), len(rows)]
    for start, end in pairwise(edges):
        part = batch.select(["input"]).slice(start, end - start)
        file = pa.BufferOutputStream()
        settings = {"use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
        pq.write_table(part, file, chunk_rows_for(row_bytes), **settings)
        yield int(rows[start]), file.getvalue()


@dataclass(frozen=True)
class Shards:
    filesystem: fs.FileSystem
    folder: str
    starts: np.ndarray  # each file's first row, rising
    dtype: np.dtype
    shape: tuple[int, ...]
    row_bytes: int  # the mean, for rows that differ in size

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> Any:
        """Return the rows as a NumPy array, or as Arrow's binary cells if they differ in size."""
        cells = self.cells(rows)
        return cells if self.dtype.hasobject else array_of(cells, self.dtype, self.shape[1:])

    def chunks_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the first row of each row's chunk."""
        start = self.starts[np.searchsorted(self.starts, rows, "right") - 1]
        return rows - (rows - start) % chunk_rows_for(self.row_bytes)

    def windows(self, rows: np.ndarray) -> list[np.ndarray]:
        """Split the rows into parts that are small enough to hold."""
        size = window_rows_for(self.row_bytes)
        return np.split(rows, range(size, len(rows), size))

    def cells(self, rows: np.ndarray) -> pa.Array:
        """Read these rows' cells, in the order given, from all their files at once."""
        wanted, indices = np.unique(rows, return_inverse=True)
        file_boundaries = np.searchsorted(wanted, self.starts[1:])
        by_file = [file_rows for file_rows in np.split(wanted, file_boundaries) if len(file_rows)]
        with ThreadPoolExecutor(READING_THREADS) as pool:
            cells = pa.concat_arrays([chunk for chunks in pool.map(self._read, by_file) for chunk in chunks])
        return cells if np.array_equal(wanted, rows) else cells.take(indices)

    def whole(self) -> np.ndarray | pa.Array:
        if self.dtype.hasobject:
            return self.cells(np.arange(len(self)))
        array = np.empty(self.shape, self.dtype)
        for rows in self.windows(np.arange(len(self))):
            array[rows[0] : rows[-1] + 1] = self[rows]
        return array

    def _read(self, rows: np.ndarray) -> list[pa.Array]:
        """Read ascending rows that lie in one file, and return their cells chunk by chunk."""
        start = self.starts[np.searchsorted(self.starts, rows[0], "right") - 1]
        path = f"{self.folder}/{name_of(start)}"
        chunk_of_row, index_in_chunk = np.divmod(rows - start, chunk_rows_for(self.row_bytes))
        chunks, chunk_starts = np.unique(chunk_of_row, return_index=True)
        indices_by_chunk = np.split(index_in_chunk, chunk_starts[1:])
        try:
            with self.filesystem.open_input_file(path) as content:
                file = pq.ParquetFile(content, page_checksum_verification=True)
                return [
                    file.read_row_group(chunk, use_threads=False)["input"].take(indices).combine_chunks()
                    for chunk, indices in zip(chunks.tolist(), indices_by_chunk, strict=True)
                ]
        except (OSError, pa.ArrowInvalid) as error:
            cause = " ".join(str(error).split())
            raise OSError(
                f"Cannot read {path} ({cause}). If it is damaged, delete it and repeat the command."
            ) from None


def table_of(parts: Mapping[str, Shards], rows: np.ndarray) -> pa.Table:
    return pa.table({name: shards.cells(rows) for name, shards in parts.items()})


def cells_of(array: np.ndarray) -> pa.Array:
    """Return each row's array as one binary cell, which Parquet stores and reads far faster than a list of numbers."""
    return pa.Array.from_buffers(pa.binary(array[0].nbytes), len(array), [None, pa.py_buffer(array)])


def array_of(cells: pa.Array, dtype: np.dtype | str, row_shape: tuple[int, ...]) -> np.ndarray:
    """Return the array that `cells_of` turned into these cells, without a copy."""
    values = cells.type.byte_width // np.dtype(dtype).itemsize
    flat = np.frombuffer(cells.buffers()[1], dtype, len(cells) * values, cells.offset * cells.type.byte_width)
    return flat.reshape(-1, *row_shape)
