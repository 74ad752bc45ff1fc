"""Ray Data reads files ahead of those who need their rows, and never far ahead."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.data import Dataset, Datasource, ExecutionResources, ReadTask, TaskPoolStrategy, read_datasource
from ray.data.block import BlockMetadata
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ical_ray.data.shards import CHUNK_BYTES, WINDOW_CHUNKS

Reader = Callable[[], Iterable[pa.Table]]
WINDOWS_AHEAD = 2


def read_by(readers: Sequence[Reader], at_once: int, block_bytes: int | None, most_bytes: int, **where: Any) -> Dataset:
    """The readers take no core, since the workers that wait for them may hold every one."""
    dataset = read_datasource(
        _Readers(readers),
        override_num_blocks=len(readers),
        num_cpus=0,
        compute=TaskPoolStrategy(at_once),
        ray_remote_args=where,
    )
    dataset.context.target_max_block_size = block_bytes
    dataset.context.execution_options.resource_limits = ExecutionResources.for_limits(object_store_memory=most_bytes)
    return dataset


def map_windows(function: Callable[[np.ndarray], pa.Table], windows: Sequence[np.ndarray]) -> Iterator[pa.Table]:
    """In order, and on the caller's node, so that the rows cross the network once."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    readers = [partial(_call, shared, rows) for shared in [[ray.put(function)]] for rows in windows]
    dataset = read_by(readers, 1, None, WINDOWS_AHEAD * WINDOW_CHUNKS * CHUNK_BYTES, scheduling_strategy=here)
    dataset.context.execution_options.preserve_order = True
    yield from dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)


def _call(function: list[Any], rows: np.ndarray) -> list[pa.Table]:
    return [ray.get(function[0])(rows)]


class _Readers(Datasource):
    def __init__(self, readers: Sequence[Reader]) -> None:
        super().__init__()
        self.readers = readers

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, *arguments: Any, **settings: Any) -> list[ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None)
        return [ReadTask(reader, unknown) for reader in self.readers]
