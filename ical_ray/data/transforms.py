"""The steps that prepare a corpus, as functions on Arrow batches. Ray Data runs them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ical_ray.data import images, tokens


@dataclass(frozen=True)
class Prepared:
    """A whole corpus as arrays. It depends on no split, seed or loss."""

    inputs: np.ndarray  # (N, max_tokens) int32 into `lexicon`; (N, height, width, channels) uint8; or (N, d) float32
    lexicon: list[str]


def tokenize_batch(batch: pa.Table, tokenizer: str, max_tokens: int) -> pa.Table:
    return pa.table({"row": batch["row"], "tokens": tokens.tokenize(batch["input"].to_pylist(), tokenizer, max_tokens)})


def distinct_words(batch: pa.Table) -> pa.Table:
    return pa.table({"word": pc.unique(pc.list_flatten(batch["tokens"]))})


def number_batch(batch: pa.Table, lexicon: pa.Array, max_tokens: int) -> pa.Table:
    return with_rows(batch, tokens.number(batch["tokens"].combine_chunks(), lexicon, max_tokens))


def decode_batch(batch: pa.Table, shape: tuple[int, int, int], interpolation: str, squash: bool) -> pa.Table:
    return with_rows(batch, images.decode(batch["input"].to_pylist(), shape, interpolation, squash))


def with_rows(batch: pa.Table, array: np.ndarray) -> pa.Table:
    """Each row's array as one binary cell, which Parquet stores and reads far faster than a list of numbers."""
    cell = pa.binary(array[0].nbytes)
    return pa.table(
        {"row": batch["row"], "input": pa.Array.from_buffers(cell, len(array), [None, pa.py_buffer(array)])}
    )


def as_array(table: pa.Table, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    """The prepared rows, back in the corpus's order."""
    cells = table.sort_by("row")["input"].combine_chunks()
    return np.frombuffer(cells.buffers()[1], dtype, count=len(cells) * int(np.prod(shape))).reshape(-1, *shape)
