"""Where a study's trials run: those on cached features on the CPUs, and small ones several to a GPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ical_ray.backends.placement import Node, Placement, place
from ical_ray.config.job import Job, Scaling
from ical_ray.runs.resolved_job import ResolvedJob

SMALL_TRIALS_PER_GPU = 4


def scalings_of(job: Job) -> list[Scaling]:
    """Return the workers that a trial needs: first for its features if they may be others, and last for training.

    A head's steps are too small for a GPU to gain on a core, and a machine has many more cores.
    """
    scaling = job.scaling
    if not job.model.freeze or scaling.use_gpu is not None:
        return [scaling]
    return [scaling.model_copy(update={"workers": 1}), scaling.model_copy(update={"use_gpu": False})]


@dataclass(frozen=True)
class TrialPlacer:
    """Goes by the nodes that a command began with, so that a job keeps its kind of device as nodes come and go."""

    nodes: Sequence[Node]
    can_grow: bool = False
    trials: int | None = None  # that are left to run, if that is known

    def prepares_on_gpu(self, job: Job) -> bool:
        return self._place(scalings_of(job)[0]).use_gpu

    def place(self, resolved: ResolvedJob) -> Placement:
        job = resolved.job
        placement = self._place(scalings_of(job)[-1])
        if placement.use_gpu and placement.workers == 1 and resolved.pipeline.is_small(job):
            return replace(placement, workers_per_gpu=self._trials_per_gpu(placement, job.scaling.trials_at_once))
        return placement

    def _place(self, scaling: Scaling) -> Placement:
        return place(scaling, self.nodes, embedded=False, alone=False, waits=True)

    def _trials_per_gpu(self, placement: Placement, trials_at_once: int | None) -> int:
        """Share no more than is needed. Ray fills one card before it takes the next, which would leave some idle."""
        gpus = placement.room(self.nodes)
        if not gpus:
            return 1
        wanted = trials_at_once or SMALL_TRIALS_PER_GPU * gpus
        if self.can_grow:  # the trials beyond these are for nodes that have yet to come
            wanted = min(wanted, SMALL_TRIALS_PER_GPU * gpus)
        with_cores = replace(placement, workers_per_gpu=wanted).room(self.nodes)
        return math.ceil(min(wanted, with_cores, max(self.trials or wanted, 1)) / gpus)
