"""Prediction on a cluster's GPUs. Each has an actor for the whole input, and CPU tasks decode images ahead of it.

Ray Data would start its actors anew for each window of blocks, and tasks that hold a GPU get a new process each.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import cycle
from typing import Any

import pyarrow as pa
import ray

from ical_ray.backends.placement import Placement
from ical_ray.backends.ray.connect import explained
from ical_ray.backends.ray.nodes import keeping_room
from ical_ray.backends.ray.shared_model import load_predictor
from ical_ray.config.job import Scaling
from ical_ray.data.readers.unlabelled import BLOCK_ROWS, Block
from ical_ray.pipelines.base import Pipeline
from ical_ray.runs.decisions import decide
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.tasks.deciders import AcceptanceRule

RESTARTS = 2  # of an actor whose process or node is lost


def predict_on_gpus(
    run: Run,
    predictor: Predictor,
    blocks: Iterable[Block],
    top_k: int | None,
    placement: Placement,
    scaling: Scaling,
) -> Iterator[tuple[Block, pa.Table]]:
    """Yield each block, in order, with its decisions."""
    actor_type: Any = ray.remote(
        num_cpus=0,  # so that the tasks that it waits for always have a core
        num_gpus=1,
        label_selector=placement.label_selector,
        max_restarts=RESTARTS,
        max_task_retries=RESTARTS,
    )(_GpuPredictor)
    files = [ray.put(run.model_files())]
    pipeline = [ray.put(predictor.pipeline)]
    decode = ray.remote(_decode)
    cores = ray.cluster_resources().get("CPU", 1)
    most_pending = 2 * placement.workers + math.ceil(cores / BLOCK_ROWS[predictor.modality])

    actors = [actor_type.remote(files, predictor.rule, scaling.scoring_batch_size) for _ in range(placement.workers)]
    pending: deque[tuple[Block, ray.ObjectRef]] = deque()

    def awaited() -> tuple[Block, pa.Table]:
        block, decisions = pending.popleft()
        # An actor whose node is lost waits for another GPU.
        with keeping_room(placement, scaling), explained("Labelling"):
            return block, ray.get(decisions)

    try:
        for block, actor in zip(blocks, cycle(actors)):
            inputs = block.inputs
            if predictor.pipeline.decodes:
                inputs = [None if item is None else decode.remote(pipeline, item) for item in inputs]
            pending.append((block, actor.decide.remote(top_k, *inputs)))
            if len(pending) >= most_pending:
                yield awaited()
        while pending:
            yield awaited()
    finally:
        for actor in actors:
            ray.kill(actor)


class _GpuPredictor:
    def __init__(self, files: list[ray.ObjectRef], rule: AcceptanceRule | None, batch_size: int | None) -> None:
        self.arguments = (files[0], rule, True, batch_size)

    def decide(self, top_k: int | None, *decoded: Any) -> pa.Table:
        # An error in loading is raised from here, where Ray hands it on whole.
        return decide(load_predictor(*self.arguments), decoded, top_k, decoded=True)


def _decode(pipeline: list[ray.ObjectRef], item: Any) -> Any:
    return _fetch(pipeline[0]).decode(item)


@lru_cache(1)
def _fetch(pipeline: ray.ObjectRef) -> Pipeline[Any]:
    return ray.get(pipeline)
