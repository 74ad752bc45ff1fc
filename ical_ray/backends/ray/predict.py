"""Ray Data spreads a large input over the cluster. It is given a window of blocks at a time, which bounds memory."""

import tempfile
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import torch

from ical_ray.backends.ray.connect import explained
from ical_ray.data.readers.unlabelled import Block
from ical_ray.io.paths import locate
from ical_ray.runs.decisions import decide
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor

WINDOW_BYTES = 2**28
BLOCKS_FOR_EACH_WORKER = 24  # in a window. Its last blocks leave workers idle, so it should be many.


def decided(
    run: Run, blocks: Iterable[Block], schema: pa.Schema, top_k: int | None, workers: int | None
) -> Iterator[tuple[Block, pa.Table]]:
    """Each block, in order, with its decisions. The caller has loaded this run, and so trusts any code in it."""
    from ray.data import TaskPoolStrategy, from_arrow

    # The model goes through the object store, since the workers may not see the run's folder.
    transform = partial(_decide, files=[ray.put(run.model_files())], schema=schema, top_k=top_k)
    workers, blocks = workers or max(int(ray.cluster_resources().get("CPU", 0)), 1), iter(blocks)
    while window := list(_window(blocks, BLOCKS_FOR_EACH_WORKER * workers)):
        ends = np.cumsum([len(block.inputs) for block in window])
        rows = np.split(np.arange(ends[-1]), ends[:-1])
        tables = [pa.table({"row": own, "input": block.inputs}) for own, block in zip(rows, window, strict=True)]
        (source := from_arrow(tables)).context.raise_original_map_exception = True
        dataset = source.map_batches(
            transform, batch_format="pyarrow", batch_size=None, compute=TaskPoolStrategy(workers)
        )
        with explained("Labelling"):
            results = dataset.iter_batches(batch_format="pyarrow", batch_size=None)
            table = pa.concat_tables(results).sort_by("row").select(schema.names).cast(schema)
        yield from ((block, table.take(own)) for own, block in zip(rows, window, strict=True))


def _window(blocks: Iterator[Block], most: int) -> Iterator[Block]:
    size = 0
    for block in islice(blocks, most):
        yield block
        if (size := size + block.rows.nbytes + sum(len(item or "") for item in block.inputs)) >= WINDOW_BYTES:
            return


def _decide(batch: pa.Table, files: list[Any], schema: pa.Schema, top_k: int | None) -> pa.Table:
    decisions = decide(_predictor(files[0]), batch["input"].to_pylist(), schema, top_k)
    return decisions.append_column("row", batch["row"])


@lru_cache(1)  # Ray reuses its processes from one window to the next, where actors would start anew
def _predictor(files: Any) -> Predictor:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(prefix="ical-") as scratch:
        locate(scratch).write_all(ray.get(files))
        return Predictor(Run(locate(scratch)), trust_code=True)
