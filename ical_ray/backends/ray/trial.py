"""One trial, as a Ray Tune actor runs it: in the actor itself for one worker, through Ray Train for several."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import ray
import torch
from ray import tune

from ical_ray.backends.placement import Placement
from ical_ray.backends.ray.halving import asha_metrics
from ical_ray.backends.ray.lost_nodes import fenced
from ical_ray.backends.ray.sharing import require_shared
from ical_ray.errors import DiskFullError, DivergedError, GpuMemoryError, StorageError, TrainingError
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.folder import RECORD
from ical_ray.runs.learners import explaining_batch_size
from ical_ray.runs.trainer import train_worker
from ical_ray.studies.trial import Trial
from ical_ray.tasks.records import EpochRecord
from ical_ray.training.devices import device_for
from ical_ray.training.group import Group

SECONDS_BETWEEN_LOOKS = 0.1
_ERROR_TYPES = {kind.__name__: kind for kind in (TrainingError, DivergedError, DiskFullError, GpuMemoryError)}


def actor_resources(placement: Placement) -> tune.PlacementGroupFactory:
    """Return what a trial's actor reserves.

    One that only waits for Ray Train takes no core, or two workers would never fit on two. It stays on the
    driver's node with Ray Train's controller, which would keep the other nodes' cores if a worker's node took it along.
    """
    if placement.workers > 1:
        return tune.PlacementGroupFactory([{"CPU": 0, f"node:{ray.util.get_node_ip_address()}": 0.001}])
    return tune.PlacementGroupFactory([placement.per_worker], bundle_label_selector=[placement.label_selector])


def run_trial(config: dict[str, Any]) -> dict[str, Any]:
    """Train the config's `trial` on its `placement`, and return a result that `error_in` reads.

    An error that a restart would not mend is returned and not raised, so that the actor lives on for the next trial.
    """
    trial: Trial = config["trial"]
    placement: Placement = config["placement"]
    require_shared(trial.run.folder, RECORD)
    assert trial.data
    data = trial.data.get(trial.with_test_rows)
    began_at = time.monotonic()
    try:
        if placement.workers == 1:
            _train_in_this_actor(trial, data, placement)
        else:
            _train_on_ray_train(trial, data, placement)
    except TrainingError as error:
        if type(error) is StorageError:  # unlike a full disk, it may pass, so Tune restarts the trial
            raise
        return {"failure": str(error), "kind": type(error).__name__}
    return {"failure": None, "seconds": time.monotonic() - began_at}


def error_in(result: dict[str, Any]) -> TrainingError | None:
    """Return the error that `run_trial` put in its result, if any."""
    if not result["failure"]:
        return None
    error_type = _ERROR_TYPES[result["kind"]]
    return error_type(result["failure"])


def _report_epoch(trial: Trial, history: Sequence[EpochRecord]) -> None:
    if trial.reports_epochs:
        tune.report(asha_metrics(history, trial.job))


def _train_in_this_actor(trial: Trial, data: TrainData, placement: Placement) -> None:
    torch.set_num_threads(placement.cpus_per_worker)
    group = Group(device=device_for(placement.use_gpu))
    on_epoch = partial(_report_epoch, trial)
    torch.cuda.empty_cache()  # what this actor's last trial held, for the trials beside it
    try:
        with fenced(), explaining_batch_size(trial.job):
            train_worker(trial.job, data, trial.run, group, channel=trial.channel, on_epoch=on_epoch)
    except GpuMemoryError as error:
        if placement.workers_per_gpu == 1:
            raise
        raise GpuMemoryError(
            f"{error} Or set scaling.trials_at_once=1 and repeat the command: "
            f"up to {placement.workers_per_gpu} trials shared the card."
        ) from error


def _train_on_ray_train(trial: Trial, data: TrainData, placement: Placement) -> None:
    """Fit in another thread, while this one passes each epoch that the workers report on to Tune."""
    from ical_ray.backends.ray.train import fit  # slow to import

    worker = partial(train_worker, channel=trial.channel)
    reported_epochs = 0
    with ThreadPoolExecutor(1) as executor:
        fitting = executor.submit(fit, trial.job, data, trial.run, placement, worker)
        while not wait([fitting], SECONDS_BETWEEN_LOOKS).done:
            progress = trial.channel.progress() if trial.reports_epochs else None
            if not progress:
                continue
            history = progress.history[: trial.job.epochs - 1]  # after the last epoch, there is nothing to stop
            for epoch in range(reported_epochs + 1, len(history) + 1):
                _report_epoch(trial, history[:epoch])
            reported_epochs = len(history)
        fitting.result()
