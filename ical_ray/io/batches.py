"""Groups rows into batches that are bounded in both rows and bytes."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

BATCH_ROWS = 4096
BATCH_BYTES = 2**24
Item = TypeVar("Item")


def in_batches(items: Iterable[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Yield the items in lists, each of which ends once it has `BATCH_ROWS` items or `BATCH_BYTES` bytes."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) == BATCH_ROWS or size >= BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
