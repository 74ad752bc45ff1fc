"""A step of preprocessing, and the blocks of rows on which a backend runs it.

A block is an Arrow table with the columns `row` and `input`, and one for each earlier array that the step needs.
A step's transform maps it to a table with `row`, and the result as `input`.
"""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa

from ical_ray.data.dataset import Dataset, Modality, as_inputs
from ical_ray.pipelines.shards import Shards, cells_of

if TYPE_CHECKING:
    from ical_ray.data.readers.origins import Extract

BLOCK_BYTES = 2**24
# A network is so slow on images that even a small set is worth cutting for every core.
IMAGE_BLOCKS = 32
FEWEST_IMAGES_IN_A_BLOCK = 32
FILE_CONTENTS = "object"  # the `dtype` of rows that differ in size, such as files
Array = np.ndarray | Shards
BlockFunction = Callable[[pa.Table], pa.Table]
Decode = Callable[[Any], np.ndarray]
# Like `map`, over windows of row numbers.
MapWindows = Callable[[Callable[[np.ndarray], pa.Table], Sequence[np.ndarray]], Iterator[pa.Table]]


@dataclass(frozen=True, kw_only=True)
class Step:
    """Makes one array from a dataset's inputs. Each step is cached alone, so jobs share all up to where they differ."""

    name: str  # with `settings`, the key of its cache
    settings: Any  # as JSON, all that the result depends on beside the inputs
    message: str  # shown while it runs
    output: str = "inputs"  # the array's name
    needs: tuple[str, ...] = ()  # the earlier arrays that it reads
    transform: Callable[..., pa.Table]
    dtype: str
    row_shape: tuple[int, ...]
    growth: int = 1  # of rows that differ in size: about how many times larger than their inputs they are
    max_block_rows: int = 4096
    # A first pass that gives each block's distinct words. The transform then gets them all, sorted, as `lexicon`.
    find_words: BlockFunction | None = None
    runs_model: bool = False  # the transform keeps a network between blocks, and takes a `device`
    # The part of a transform that belongs on CPUs, for one input. Ahead of a GPU, a backend runs it by `with_decoded`.
    decode: Decode | None = None
    reuses_rows: bool = False  # from the cache of other data. For a step that costs far more than copying does.
    holds_gil: bool = False  # so that only processes, and not threads, share the work
    skips_test_rows: bool = False

    def rows(self, dataset: Dataset) -> int:
        """Return how many rows it covers. The data's own test rows come last, and no split or fold trains on them."""
        skipped = len(dataset.rows_in("test")) if self.skips_test_rows else 0
        return len(dataset.labels) - skipped

    def row_bytes(self, dataset: Dataset) -> int:
        if self.dtype == FILE_CONTENTS:
            return self.growth * _mean_input_bytes(dataset)
        return int(np.prod(self.row_shape)) * np.dtype(self.dtype).itemsize

    def blocks(self, dataset: Dataset, is_reused: np.ndarray | None = None) -> "Blocks":
        row_bytes = max(self.row_bytes(dataset), _mean_input_bytes(dataset))
        rows = self.rows(dataset)
        block_rows = min(self.max_block_rows, BLOCK_BYTES // row_bytes + 1)
        if self.runs_model and dataset.modality == "image":
            block_rows = min(block_rows, max(rows // IMAGE_BLOCKS + 1, FEWEST_IMAGES_IN_A_BLOCK))
        return Blocks(dataset, rows, block_rows, is_reused)


@dataclass(frozen=True)
class Blocks:
    """A dataset's first rows, cut into blocks. Every backend cuts them alike, since rounding depends on the cuts."""

    dataset: Dataset
    rows: int
    block_rows: int
    is_reused: np.ndarray | None = None  # (rows,), whose results come from another entry of the cache

    @property
    def block_bytes(self) -> int:
        return self.block_rows * _mean_input_bytes(self.dataset)

    @property
    def are_in_memory(self) -> bool:
        return self.dataset.inputs is not None

    def __iter__(self) -> Iterator[pa.Table]:
        if self.dataset.inputs is None:
            for extract in self.extracts():
                yield from self.reader()(extract)
        else:
            for rows in _cut(np.arange(self.rows), self.block_rows):
                # `take` copies, where a slice would be sent to another process with the whole array behind it.
                yield as_block(rows, self.dataset.inputs.take(rows))

    def extracts(self) -> list["Extract"]:
        """Return the parts of files in which the rows lie, for inputs that are not in memory."""
        return list(self.dataset.extracts(np.arange(self.rows)))

    def reader(self) -> Callable[["Extract"], Iterator[pa.Table]]:
        """Return a function that reads an extract's blocks. It can be sent to another machine."""
        return partial(_read_blocks, self.dataset.modality, self.block_rows)


class BlockMapper(Protocol):
    """What preprocessing needs of a backend."""

    map_windows: MapWindows

    def map_blocks(self, step: Step, function: BlockFunction, blocks: Blocks, use_gpu: bool) -> Iterator[pa.Table]:
        """Apply the function to every block, each with one thread. The results may come in any order."""

    def announce(self, message: str) -> None:
        """Log that a step begins."""

    def explaining(self, doing: str) -> AbstractContextManager[None]:
        """Turn a failure in the block into one of our errors, which says what was being done."""


def as_block(rows: np.ndarray, inputs: pa.Array) -> pa.Table:
    return pa.table({"row": rows, "input": inputs})


def with_arrays(block: pa.Table, arrays: Mapping[str, Shards]) -> pa.Table:
    """Return the block with a column for its rows of each earlier array."""
    for name, array in arrays.items():
        block = block.append_column(name, array.cells(block["row"].to_numpy()))
    return block


def with_decoded(block: pa.Table, decode: Decode, is_reused: np.ndarray | None = None) -> pa.Table:
    """Return the block with a column of its decoded inputs. A row of the dataset that `is_reused` gets none."""
    cells = []
    for row, item in zip(block["row"].to_pylist(), block["input"].to_pylist(), strict=True):
        is_needed = is_reused is None or not is_reused[row]
        cells.append(_as_npy(decode(item)) if is_needed else None)
    return block.append_column("decoded", pa.array(cells, pa.large_binary()))


def decoded_inputs(block: pa.Table, decode: Decode) -> list[np.ndarray]:
    """Return each row's decoded input: from `with_decoded` if that has made it, and else decoded here."""
    cells = block["decoded"].to_pylist() if "decoded" in block.column_names else [None] * len(block)
    rows = zip(block["input"], cells, strict=True)
    return [decode(item.as_py()) if cell is None else np.load(io.BytesIO(cell)) for item, cell in rows]


def _as_npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def result_of(block: pa.Table, array: np.ndarray) -> pa.Table:
    """Return what a transform gives for a block, from an array with a row for each of the block's."""
    return pa.table({"row": block["row"], "input": cells_of(array)})


def encode_block(block: pa.Table, encode: Callable[[list[Any]], np.ndarray]) -> pa.Table:
    """The transform that treats a block's inputs as prediction treats raw ones."""
    return result_of(block, encode(block["input"].to_pylist()))


def _read_blocks(modality: Modality, block_rows: int, extract: "Extract") -> Iterator[pa.Table]:
    inputs = extract.inputs()
    for rows in _cut(extract.rows, block_rows):
        yield as_block(rows, as_inputs(modality, list(islice(inputs, len(rows)))))


def _cut(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


def _mean_input_bytes(dataset: Dataset) -> int:
    return dataset.input_bytes // len(dataset.labels) + 1
