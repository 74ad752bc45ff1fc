"""Ray Data runs the steps of preprocessing, and reads streamed rows ahead of the workers that need them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.data import (
    ActorPoolStrategy,
    Dataset,
    Datasource,
    ExecutionResources,
    ReadTask,
    TaskPoolStrategy,
    from_arrow,
    read_datasource,
)
from ray.data.block import BlockMetadata

from ical_ray.backends.placement import Placement
from ical_ray.backends.ray import gpus
from ical_ray.backends.ray.connect import explained, native_stderr_redirected
from ical_ray.errors import JobError
from ical_ray.pipelines.shards import WINDOW_BYTES
from ical_ray.pipelines.steps import BlockFunction, Blocks, Decode, Step, with_decoded

BLOCKS_AHEAD = 4  # for each core
WINDOWS_AHEAD = 2
Read = Callable[[Any], Iterable[pa.Table]]


def map_blocks(step: Step, function: BlockFunction, blocks: Blocks, worker: Placement) -> Iterator[pa.Table]:
    """Apply the function to each block in a task, or if it keeps a network in a pool of actors, each such a worker."""
    with explained(step.message), native_stderr_redirected():
        packed = from_arrow([_pack(block) for block in blocks]) if blocks.are_in_memory else _read_on_nodes(blocks)
        packed.context.raise_original_map_exception = True
        as_packed: dict[str, Any] = {"batch_format": "pyarrow", "batch_size": None}
        decode = step.decode if worker.use_gpu else None
        if decode:
            packed = packed.map_batches(partial(_decode, decode=decode, is_reused=blocks.is_reused), **as_packed)
        if step.runs_model:
            results = packed.map_batches(
                _ModelActor,
                fn_constructor_args=([ray.put(function)],),
                compute=_actor_pool(math.ceil(blocks.rows / blocks.block_rows), worker),
                num_cpus=0 if decode else 1,  # so that the tasks that it waits for always have a core
                num_gpus=int(worker.use_gpu),
                label_selector=worker.label_selector or None,
                batch_format="pyarrow",
                batch_size=1,  # one packed block. With a GPU, Ray Data refuses None.
            )
        else:
            results = packed.map_batches(partial(_apply, function=function), **as_packed)
        yield from results.iter_batches(**as_packed)


def map_windows(function: Callable[[np.ndarray], pa.Table], windows: Sequence[np.ndarray]) -> Iterator[pa.Table]:
    """Apply the function to each window in order, on the caller's node, so that the rows cross the network once."""
    here = ray.get_runtime_context().get_node_id()
    dataset = _read_each(partial(_read_window, function), windows, 1, None, WINDOWS_AHEAD * WINDOW_BYTES, here)
    dataset.context.execution_options.preserve_order = True
    # This runs twice an epoch, on every worker.
    dataset.context.enable_progress_bars = False
    dataset.context.print_on_execution_start = False
    yield from dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)


def _pack(block: pa.Table) -> pa.Table:
    """Return the block as one cell. Ray Data would merge and split blocks by their size and by when they arrive."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, block.schema) as writer:
        writer.write_table(block)
    return pa.table({"block": pa.array([sink.getvalue().to_pybytes()], pa.large_binary())})


def _apply(packed: pa.Table, function: BlockFunction) -> pa.Table:
    blocks = (pa.ipc.open_stream(cell.as_py()).read_all() for cell in packed["block"])
    return pa.concat_tables([function(block) for block in blocks])


def _decode(packed: pa.Table, decode: Decode, is_reused: np.ndarray | None) -> pa.Table:
    return _apply(packed, lambda block: _pack(with_decoded(block, decode, is_reused)))


class _ModelActor:
    """Keeps the function, and with it a network, from one block to the next."""

    def __init__(self, function: list[ray.ObjectRef]) -> None:
        import torch

        torch.set_num_threads(1)
        self.function: BlockFunction = ray.get(function[0])

    def __call__(self, packed: pa.Table) -> pa.Table:
        return _apply(packed, self.function)


def _actor_pool(blocks: int, worker: Placement) -> ActorPoolStrategy:
    if worker.use_gpu:
        free, total = gpus.count_usable()
    else:
        free = int(ray.available_resources().get("CPU", 0))
        total = int(ray.cluster_resources().get("CPU", 0))
    return ActorPoolStrategy(min_size=min(free, blocks, total) or 1, max_size=total or 1)


def _read_on_nodes(blocks: Blocks) -> Dataset:
    """Return the packed blocks of inputs that are not in memory. Tasks read them from the user's files."""
    cores = int(ray.cluster_resources().get("CPU", 1))
    most_bytes = BLOCKS_AHEAD * cores * max(blocks.block_bytes, 2**22)
    read = partial(_read_packed, blocks.reader())
    return _read_each(read, blocks.extracts(), max(cores // 2, 1), blocks.block_bytes, most_bytes)


def _read_packed(read: Read, extract: Any) -> Iterator[pa.Table]:
    try:
        yield from map(_pack, read(extract))
    except JobError as error:
        raise JobError(f"{error} Each node reads data that exceeds scaling.stream_above_mb itself.") from None


def _read_each(
    read: Read, items: Sequence[Any], at_once: int, block_bytes: int | None, most_bytes: int, node: str | None = None
) -> Dataset:
    """Read each item in a task. The tasks take no core, since the workers that wait for them may hold every one."""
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


def _read_window(function: Callable[[np.ndarray], pa.Table], rows: np.ndarray) -> list[pa.Table]:
    _keep_process_alive()
    return [function(rows)]


@cache
def _keep_process_alive() -> ray.ObjectRef:
    """On a node without a free core, Ray ends a process after a second's rest, unless it owns an object.

    Starting another would take two seconds, for every window.
    """
    return ray.put(None)


class _Items(Datasource):
    def __init__(self, read: ray.ObjectRef, items: Sequence[Any]) -> None:
        super().__init__()
        self.read = read
        self.items = items

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, *arguments: Any, **settings: Any) -> list[ReadTask]:
        read = self.read  # so that a task does not carry every item
        unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None)
        return [ReadTask(lambda item=item: ray.get(read)(item), unknown) for item in self.items]  # type: ignore[misc]
