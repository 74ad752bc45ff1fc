"""One trial, as a Ray Tune actor runs it: in the actor itself for one worker, through Ray Train for several."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import torch
from ray import tune

from ical_ray.backends.placement import Placement
from ical_ray.backends.ray.halving import standing
from ical_ray.backends.ray.shared_data import SharedData
from ical_ray.backends.ray.sharing import require_shared
from ical_ray.config.job import Job
from ical_ray.errors import DiskFullError, DivergedError, StorageError, TrainingError
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.folder import RECORD, Run
from ical_ray.runs.trainer import train_worker
from ical_ray.tasks.records import EpochRecord
from ical_ray.training.group import Group

SECONDS_BETWEEN_LOOKS = 0.1
FAILURES = {kind.__name__: kind for kind in (TrainingError, DivergedError, DiskFullError)}


@dataclass(frozen=True, repr=False)
class Order:
    job: Job
    run: Run
    rows: SharedData
    placement: Placement
    with_test_rows: bool
    reports: bool  # each epoch, to ASHA
    may_stop: bool

    def __deepcopy__(self, memo: Any) -> "Order":  # Tune copies a trial's config at every result
        return self

    def __repr__(self) -> str:
        return self.run.folder.name

    def report(self, history: Sequence[EpochRecord]) -> None:
        if self.reports:
            tune.report(standing(history, self.job))


def resources_of(placement: Placement) -> dict[str, float]:
    """An actor that only waits for Ray Train takes no core, or two workers would never fit on two."""
    return placement.per_worker if placement.workers == 1 else {"CPU": 0, "memory": 1e6}


def run_trial(config: dict[str, Any]) -> dict[str, Any]:
    """An error that a restart would not mend is returned, and the actor lives on for the next trial."""
    order: Order = config["order"]
    require_shared(order.run.folder, RECORD)
    examples = order.rows.get(order.with_test_rows)
    try:
        (_in_this_actor if order.placement.workers == 1 else _on_ray_train)(order, examples)
    except TrainingError as error:
        if type(error) is StorageError:
            raise
        return {"failure": str(error), "kind": type(error).__name__}
    return {"failure": None}


def _in_this_actor(order: Order, examples: TrainData) -> None:
    torch.set_num_threads(order.placement.cpus_per_worker)
    group = Group(device=torch.device("cuda" if order.placement.use_gpu else "cpu"))
    train_worker(order.job, examples, order.run, group, order.report)


def _on_ray_train(order: Order, examples: TrainData) -> None:
    from ical_ray.backends.ray.train import fit  # slow to import

    reported = len(order.run.history())
    with ThreadPoolExecutor(1) as thread:
        fitting = thread.submit(fit, order.job, examples, order.run, order.placement)
        while not wait([fitting], SECONDS_BETWEEN_LOOKS).done:
            history = order.run.history()[: order.job.epochs - 1] if order.reports else []
            for epoch in range(min(reported, len(history)) + 1, len(history) + 1):
                order.report(history[:epoch])
            reported = len(history)
        fitting.result()
