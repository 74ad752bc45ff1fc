"""Work on Ray: the caller's connection, the cluster at `$RAY_ADDRESS`, or an embedded Ray.

Ray Data and Ray Train each take seconds to import, so each is imported when the work first needs it.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import ray

from ical_ray.backends.base import Backend
from ical_ray.backends.placement import Placement
from ical_ray.backends.ray import gpus, nodes
from ical_ray.backends.ray.connect import connected, explained, is_embedded
from ical_ray.backends.ray.mailbox import RayChannel, start_mailbox
from ical_ray.config.job import Job, Scaling
from ical_ray.data.readers.unlabelled import Block
from ical_ray.io.paths import Location
from ical_ray.pipelines.steps import BlockFunction, Blocks, Step
from ical_ray.pipelines.train_data import TrainData
from ical_ray.report.formatting import counted
from ical_ray.runs.channel import Channel
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.runs.trainer import Worker

log = logging.getLogger(__name__)


def _map_windows(function: Callable[[np.ndarray], pa.Table], windows: Sequence[np.ndarray]) -> Iterator[pa.Table]:
    from ical_ray.backends.ray.data import map_windows

    return map_windows(function, windows)


class RayBackend(Backend):
    name = "ray"
    map_windows = staticmethod(_map_windows)

    def __init__(self) -> None:
        self.is_embedded = is_embedded()
        self._mailbox: Any = None
        self._scaling = Scaling()  # of the job that was admitted, for how long it waits

    @contextmanager
    def running(self, log_file: Path) -> Iterator[None]:
        log.info("Starting an embedded Ray" if self.is_embedded else "Joining the Ray cluster")
        with connected(log_file):
            try:
                yield
            finally:
                if self._mailbox:  # a caller's own connection outlasts the command
                    ray.kill(self._mailbox)

    def place(self, scaling: Scaling, storage: Location) -> Placement:
        (placement,) = self.admit([scaling], storage, alone=True)
        return placement

    def admit(self, scalings: Sequence[Scaling], storage: Location, alone: bool) -> list[Placement]:
        """Return each job's workers, once there is room for them."""
        self._scaling = scalings[0]
        return nodes.admit(scalings, storage, self.is_embedded, alone)

    def keeping_room(self, placement: Placement, scaling: Scaling) -> AbstractContextManager[None]:
        return nodes.keeping_room(placement, scaling)

    def announce(self, message: str) -> None:
        log.info("%s with Ray Data", message)

    def explaining(self, doing: str) -> AbstractContextManager[None]:
        return explained(doing)

    def map_blocks(self, step: Step, function: BlockFunction, blocks: Blocks, use_gpu: bool) -> Iterator[pa.Table]:
        """A step needs room for one worker. The job's other nodes may idle out meanwhile: the fit asks anew."""
        from ical_ray.backends.ray.data import map_blocks

        worker = Placement(workers=1, use_gpu=use_gpu and step.runs_model, cpus_per_worker=1)
        worker = gpus.avoiding_faulty_nodes(worker)
        with nodes.keeping_room(worker, self._scaling):
            yield from map_blocks(step, function, blocks, worker)

    def open_channel(self) -> Channel:
        self._mailbox = self._mailbox or start_mailbox()
        return RayChannel(self._mailbox)

    def fit(self, job: Job, data: TrainData, run: Run, placement: Placement, worker: Worker) -> None:
        from ical_ray.backends.ray.train import fit

        fit(job, data, run, placement, worker, ray_outlives_it=not self.is_embedded)

    def predict(
        self, run: Run, predictor: Predictor, blocks: Iterable[Block], top_k: int | None, scaling: Scaling
    ) -> Iterator[tuple[Block, pa.Table]]:
        on_gpus = self._place_on_gpus(scaling)
        if on_gpus:
            from ical_ray.backends.ray.gpu_predict import predict_on_gpus

            log.info("Predicting on %s", counted(on_gpus.workers, "GPU"))
            return predict_on_gpus(run, predictor, blocks, top_k, on_gpus, scaling)
        from ical_ray.backends.ray.predict import predict_blocks

        return predict_blocks(run, predictor, blocks, top_k, scaling)

    def _place_on_gpus(self, scaling: Scaling) -> Placement | None:
        """Return a prediction's workers if it is to use GPUs: one for each that is free, up to `scaling.workers`."""
        if scaling.use_gpu is False or (scaling.use_gpu is None and not ray.cluster_resources().get("GPU")):
            return None
        (placement,) = nodes.admit([Scaling(workers=1, use_gpu=scaling.use_gpu)], None, self.is_embedded, alone=False)
        if not placement.use_gpu:
            return None
        free, _ = gpus.count_usable()
        if not free and scaling.use_gpu is None:
            log.info("Using the CPUs, since other work holds the GPUs. scaling.use_gpu=true would wait for one")
            return None
        return replace(placement, workers=max(min(free, scaling.workers or free), 1))
