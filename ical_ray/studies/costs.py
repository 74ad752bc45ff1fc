"""How long a larger backbone or fine-tuning would take, from a timing of the control's frozen backbone."""

import math
import time
from functools import cached_property

import numpy as np

from ical_ray.config.job import Job
from ical_ray.data.dataset import as_inputs
from ical_ray.io.paths import locate
from ical_ray.pipelines.cache import StepCache
from ical_ray.pipelines.candidates import Candidate
from ical_ray.pipelines.steps import Step, as_block, with_arrays
from ical_ray.runs.resolved_job import ResolvedJob

SECONDS_OF_TIMING = 1.0
SECONDS_TO_START = 25.0  # Ray Data's actors, and then new ones for the trials
GPU_SPEED = 30.0  # in cores. It is a low guess, since the driver may have no GPU to time.
SCALING_EXPONENT = 0.7  # a guess too: a trial on n cores or GPUs is n ** this times as fast as on one


def repeated_share(job: Job) -> float:
    """Return the share of a run's time that going on from its checkpoint takes again, since folds have none."""
    return 1 - 1 / job.train.folds


def scoring_share(job: Job) -> float:
    """Return what making a final run of a finished trial takes, as a share of the trial's time."""
    return max(repeated_share(job), 0.05)


class Costs:
    """The control's features must be in the cache. They may have been there before, so their own time is unknown."""

    def __init__(self, control: ResolvedJob) -> None:
        self.control = control

    def seconds(self, candidate: Candidate, job: Job, workers: int, use_gpu: bool) -> float:
        """Estimate the time of the candidate's backbone. Features use all the `workers`, and training a trial's own."""
        dataset = self.control.dataset
        blocks = max(
            (math.ceil(len(dataset.labels) / step.blocks(dataset).block_rows) for step in self._steps), default=1
        )
        training_share = len(self.control.split.train) / len(dataset.labels)
        epochs = job.epochs * job.train.folds * (1 + scoring_share(job))  # with the folds' and the final run's
        devices_of_a_worker = 1 if use_gpu else (job.scaling.cpus_per_worker or 1)
        devices_of_a_trial = devices_of_a_worker * (job.scaling.workers or 1)
        feature_passes = candidate.feature_passes / min(workers * devices_of_a_worker, blocks)
        training_passes = candidate.epoch_passes * epochs * training_share / devices_of_a_trial**SCALING_EXPONENT
        return SECONDS_TO_START + (feature_passes + training_passes) * self.pass_seconds / (GPU_SPEED if use_gpu else 1)

    @cached_property
    def pass_seconds(self) -> float:
        """The time in which one core computes the control's features."""
        import torch

        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return sum(self._time_step(step) for step in self._steps)
        finally:
            torch.set_num_threads(threads)

    @cached_property
    def _steps(self) -> list[Step]:
        return [step for step in self.control.steps() if step.runs_model]

    def _time_step(self, step: Step) -> float:
        """Time the step on ever more rows until the timing is long enough to trust, and scale it to all rows."""
        rows = step.rows(self.control.dataset)
        self._time_rows(step, 1)  # which builds the network
        count = min(4, rows)
        seconds = self._time_rows(step, count)
        while seconds < SECONDS_OF_TIMING and count < min(rows, step.max_block_rows):
            count = min(3 * count, rows)
            seconds = self._time_rows(step, count)
        return seconds * rows / count

    def _time_rows(self, step: Step, count: int) -> float:
        dataset = self.control.dataset
        storage = locate(self.control.job.storage)
        earlier = [other for other in self.control.steps() if other.output in step.needs]
        arrays = {other.output: StepCache(storage, other, dataset).load().array for other in earlier}
        rows = np.arange(count) * step.rows(dataset) // count
        inputs = as_inputs(dataset.modality, list(dataset.inputs_of(rows.tolist()).values()))
        block = with_arrays(as_block(rows, inputs), arrays)
        began_at = time.perf_counter()
        step.transform(block, device="cpu")
        return time.perf_counter() - began_at
