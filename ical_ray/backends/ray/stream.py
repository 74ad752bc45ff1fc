"""Ray Data reads files ahead of those who need their rows, and never far ahead."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.data import Dataset, Datasource, ExecutionResources, ReadTask, TaskPoolStrategy, read_datasource
from ray.data.block import BlockMetadata

from ical_ray.pipelines.shards import WINDOW_BYTES

Read = Callable[[Any], Iterable[pa.Table]]
WINDOWS_AHEAD = 2


def read_each(
    read: Read, items: Sequence[Any], at_once: int, block_bytes: int | None, most_bytes: int, node: str | None = None
) -> Dataset:
    """A task for each item. They take no core, since the workers that wait for them may hold every one."""
    dataset = read_datasource(
        _Items(ray.put(read), items),
        override_num_blocks=len(items),
        num_cpus=0,
        compute=TaskPoolStrategy(at_once),
        label_selector={"ray.io/node-id": node} if node else None,
    )
    dataset.context.target_max_block_size = block_bytes
    dataset.context.execution_options.resource_limits = ExecutionResources.for_limits(object_store_memory=most_bytes)
    return dataset


def map_windows(function: Callable[[np.ndarray], pa.Table], windows: Sequence[np.ndarray]) -> Iterator[pa.Table]:
    """In order, and on the caller's node, so that the rows cross the network once."""
    here = ray.get_runtime_context().get_node_id()
    dataset = read_each(partial(_window, function), windows, 1, None, WINDOWS_AHEAD * WINDOW_BYTES, here)
    dataset.context.execution_options.preserve_order = True
    dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = (
        False  # twice an epoch, on every rank
    )
    yield from dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)


def _window(function: Callable[[np.ndarray], pa.Table], rows: np.ndarray) -> list[pa.Table]:
    _stay()
    return [function(rows)]


@cache
def _stay() -> ray.ObjectRef:
    """On a node without a free core, Ray ends a process after a second's rest, unless it owns an object.

    Starting another would take two seconds, for every window.
    """
    return ray.put(None)


class _Items(Datasource):
    def __init__(self, read: ray.ObjectRef, items: Sequence[Any]) -> None:
        super().__init__()
        self.read, self.items = read, items

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, *arguments: Any, **settings: Any) -> list[ReadTask]:
        read, unknown = self.read, BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None)
        return [ReadTask(lambda item=item: ray.get(read)(item), unknown) for item in self.items]  # type: ignore[misc]
