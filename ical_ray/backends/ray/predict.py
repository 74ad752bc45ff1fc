"""Ray Data spreads a large input over the cluster. It is given a window of blocks at a time, which bounds memory."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import ray
from ray.data import TaskPoolStrategy, from_arrow

from ical_ray.backends.ray.connect import explained
from ical_ray.backends.ray.shared_model import load_predictor
from ical_ray.config.job import Scaling
from ical_ray.data.readers.unlabelled import Block
from ical_ray.runs.decisions import decide, schema_for
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.tasks.deciders import AcceptanceRule

WINDOW_BYTES = 2**28
BLOCKS_FOR_EACH_WORKER = 24  # in a window. Its last blocks leave workers idle, so it should be many.


def predict_blocks(
    run: Run, predictor: Predictor, blocks: Iterable[Block], top_k: int | None, scaling: Scaling
) -> Iterator[tuple[Block, pa.Table]]:
    """Yield each block, in order, with its decisions."""
    schema = schema_for(predictor, top_k)
    files = [ray.put(run.model_files())]
    transform = partial(_decide, files=files, rule=predictor.rule, top_k=top_k, batch_size=scaling.scoring_batch_size)
    workers = scaling.workers or max(int(ray.cluster_resources().get("CPU", 0)), 1)
    remaining = iter(blocks)
    while window := _next_window(remaining, BLOCKS_FOR_EACH_WORKER * workers):
        ends = np.cumsum([len(block.inputs) for block in window])
        numbered = list(zip(np.split(np.arange(ends[-1]), ends[:-1]), window, strict=True))
        source = from_arrow([pa.table({"row": rows, "input": block.inputs}) for rows, block in numbered])
        source.context.raise_original_map_exception = True
        dataset = source.map_batches(
            transform, batch_format="pyarrow", batch_size=None, compute=TaskPoolStrategy(workers)
        )
        with explained("Labelling"):
            results = dataset.iter_batches(batch_format="pyarrow", batch_size=None)
            decisions = pa.concat_tables(results).sort_by("row").select(schema.names).cast(schema)
        for rows, block in numbered:
            yield block, decisions.take(rows)


def _next_window(blocks: Iterator[Block], most: int) -> list[Block]:
    window = []
    size = 0
    for block in islice(blocks, most):
        window.append(block)
        size += block.rows.nbytes + sum(len(item or "") for item in block.inputs)
        if size >= WINDOW_BYTES:
            break
    return window


def _decide(
    batch: pa.Table, files: list[ray.ObjectRef], rule: AcceptanceRule | None, top_k: int | None, batch_size: int | None
) -> pa.Table:
    decisions = decide(load_predictor(files[0], rule, False, batch_size), batch["input"].to_pylist(), top_k)
    return decisions.append_column("row", batch["row"])
