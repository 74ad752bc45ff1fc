"""Preprocessing that is given up when a search's time runs out."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager

import pyarrow as pa

from ical_ray.pipelines.steps import BlockFunction, BlockMapper, Blocks, Step


class OverdueError(Exception):
    """The time ran out before every block was done."""


class WithDeadline:
    """A `BlockMapper` that asks after each block whether it may go on."""

    def __init__(self, backend: BlockMapper, is_overdue: Callable[[], bool]) -> None:
        self.backend = backend
        self.is_overdue = is_overdue
        self.map_windows = backend.map_windows

    def announce(self, message: str) -> None:
        self.backend.announce(message)

    def explaining(self, doing: str) -> AbstractContextManager[None]:
        return self.backend.explaining(doing)

    def map_blocks(self, step: Step, function: BlockFunction, blocks: Blocks, use_gpu: bool) -> Iterator[pa.Table]:
        results = self.backend.map_blocks(step, function, blocks, use_gpu)
        try:
            for result in results:
                if self.is_overdue():
                    raise OverdueError
                yield result
        finally:
            if isinstance(results, Generator):
                results.close()  # which stops the blocks that are under way
