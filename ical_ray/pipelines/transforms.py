"""The steps that prepare a dataset, as functions on Arrow batches. Ray Data runs them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ical_ray.data.image import images
from ical_ray.data.image.decoding import Decoding
from ical_ray.data.text import subwords, tokens
from ical_ray.pipelines.shards import Shards, cells_of

Array = np.ndarray | Shards
# Like `map`, over windows of row numbers.
MapWindows = Callable[[Callable[[np.ndarray], pa.Table], Sequence[np.ndarray]], Iterator[pa.Table]]


def nothing() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class Prepared:
    """A whole dataset as arrays, in memory or in files. It depends on no split, seed or loss."""

    # Tokens (N, max_tokens) into `lexicon`, pixels (N, height, width, channels), or features (N, d). For HCP, the
    # features of all boxes (N, 1 + count, d), the whole image and the chosen crops (N, 1 + m, size, size, 3), or none.
    inputs: Array = field(default_factory=nothing)
    lexicon: list[str] = field(default_factory=list)
    boxes: Array = field(default_factory=nothing)  # (N, 1 + count, 4)
    chosen: Array = field(default_factory=nothing)  # (N, m) places in `boxes`
    images: Shards | None = None  # the files' contents, where HCP streams them
    map_windows: MapWindows = map


def distinct_words(batch: pa.Table, tokenizer: str, max_tokens: int) -> pa.Table:
    return pa.table({"word": tokens.tokenize(batch["input"].to_pylist(), tokenizer, max_tokens).flatten().unique()})


def number_batch(batch: pa.Table, lexicon: pa.Array, tokenizer: str, max_tokens: int) -> pa.Table:
    texts = tokens.tokenize(batch["input"].to_pylist(), tokenizer, max_tokens)
    return with_rows(batch, tokens.number(texts, lexicon, max_tokens))


def as_it_is(batch: pa.Table) -> pa.Table:
    return batch


def subword_batch(batch: pa.Table, tokenizer: str, max_tokens: int) -> pa.Table:
    return with_rows(batch, subwords.encode(batch["input"].to_pylist(), tokenizer, max_tokens))


def decode_batch(
    batch: pa.Table, shape: tuple[int, int, int], interpolation: str, squash: bool, decoding: Decoding
) -> pa.Table:
    return with_rows(batch, images.decode(batch["input"].to_pylist(), shape, interpolation, squash, decoding))


def as_batch(rows: np.ndarray, inputs: pa.Array, earlier: Mapping[str, Array] | None = None) -> pa.Table:
    """Some rows as a step meets them, with what earlier steps made of them."""
    columns = {
        name: array.cells(rows) if isinstance(array, Shards) else cells_of(array[rows])
        for name, array in (earlier or {}).items()
    }
    return pa.table({"row": rows, "input": inputs} | columns)


def with_rows(batch: pa.Table, array: np.ndarray) -> pa.Table:
    return pa.table({"row": batch["row"], "input": cells_of(array)})
