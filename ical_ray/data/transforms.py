"""The steps that prepare a corpus, as functions on Arrow batches. Ray Data runs them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ical_ray.data import images, subwords, tokens


def nothing() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class Prepared:
    """A whole corpus as arrays. It depends on no split, seed or loss."""

    # Tokens (N, max_tokens) into `lexicon`, pixels (N, height, width, channels), or features (N, d). For HCP, the
    # features of all boxes (N, 1 + count, d), the whole image and the chosen crops (N, 1 + m, size, size, 3), or none.
    inputs: np.ndarray = field(default_factory=nothing)
    lexicon: list[str] = field(default_factory=list)
    boxes: np.ndarray = field(default_factory=nothing)  # (N, 1 + count, 4)
    chosen: np.ndarray = field(default_factory=nothing)  # (N, m) places in `boxes`


def tokenize_batch(batch: pa.Table, tokenizer: str, max_tokens: int) -> pa.Table:
    return pa.table({"row": batch["row"], "tokens": tokens.tokenize(batch["input"].to_pylist(), tokenizer, max_tokens)})


def distinct_words(batch: pa.Table) -> pa.Table:
    return pa.table({"word": pc.unique(pc.list_flatten(batch["tokens"]))})


def number_batch(batch: pa.Table, lexicon: pa.Array, max_tokens: int) -> pa.Table:
    return with_rows(batch, tokens.number(batch["tokens"].combine_chunks(), lexicon, max_tokens))


def subword_batch(batch: pa.Table, tokenizer: str, max_tokens: int) -> pa.Table:
    return with_rows(batch, subwords.encode(batch["input"].to_pylist(), tokenizer, max_tokens))


def decode_batch(batch: pa.Table, shape: tuple[int, int, int], interpolation: str, squash: bool) -> pa.Table:
    return with_rows(batch, images.decode(batch["input"].to_pylist(), shape, interpolation, squash))


def as_batch(inputs: pa.Array, earlier: Mapping[str, np.ndarray]) -> pa.Table:
    """A corpus as a step meets it, with what earlier steps made of it."""
    columns = {name: _cells(array) for name, array in earlier.items()}
    return pa.table({"row": np.arange(len(inputs)), "input": inputs} | columns)


def with_rows(batch: pa.Table, array: np.ndarray) -> pa.Table:
    return pa.table({"row": batch["row"], "input": _cells(array)})


def _cells(array: np.ndarray) -> pa.Array:
    """Each row's array as one binary cell, which Parquet stores and reads far faster than a list of numbers."""
    return pa.Array.from_buffers(pa.binary(array[0].nbytes), len(array), [None, pa.py_buffer(array)])


def as_array(tables: Iterable[pa.Table], dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    """The prepared rows, back in the corpus's order. Only one table is held beside them."""
    array, found = np.empty(shape, dtype), 0
    for batch in (batch for table in tables for batch in table.to_batches() if len(batch)):
        cells, found = batch["input"], found + len(batch)
        values = np.frombuffer(cells.buffers()[1], dtype, len(cells) * array[0].size, cells.offset * array[0].nbytes)
        array[batch["row"].to_numpy()] = values.reshape(-1, *shape[1:])
    if found != len(array):
        raise ValueError(f"{found} of {len(array)} rows are there")
    return array
