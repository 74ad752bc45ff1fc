"""How many rows are read or hashed at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

BATCH_ROWS, BATCH_BYTES = 4096, 2**24
Item = TypeVar("Item")


def in_batches(items: Iterable[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    batch, size = list[Item](), 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) == BATCH_ROWS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
