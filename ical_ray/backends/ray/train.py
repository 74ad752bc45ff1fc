"""Ray Train starts the DDP workers, and restarts them when one fails.

The workers checkpoint into the run folder and resume from it, so Ray Train's own storage is scratch.
"""

import signal
import tempfile
import uuid
from typing import Any

import ray
import ray.train
import torch
from ray.train.torch import TorchTrainer, get_device

from ical_ray.backends.placement import Placement
from ical_ray.backends.ray.connect import last_line
from ical_ray.backends.ray.embedded import runs_embedded
from ical_ray.backends.ray.interrupts import interruptible
from ical_ray.backends.ray.loopback_group import LoopbackConfig
from ical_ray.backends.ray.sharing import require_shared
from ical_ray.config.job import Job
from ical_ray.errors import DiskFullError, DivergedError, TrainingError
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.folder import RECORD, Run
from ical_ray.runs.trainer import execute
from ical_ray.training.group import Group

SECONDS_TO_ABORT = 2  # `ray job stop` kills after three


class _Trainer(TorchTrainer):
    """Both methods are private to Ray. Should one be renamed, Ray's own behaviour returns."""

    ray_outlives_it = True

    def _create_default_callbacks(self) -> list[Any]:
        """The cleaner is a process that frees a dead controller's cores, which it learns of from the dashboard."""
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]
        return [own for own in callbacks if self.ray_outlives_it or "PlacementGroupCleaner" not in type(own).__name__]

    def _register_sigint_handler(self, controller: Any) -> None:
        """Ray's own handler waits for the controller, which does not answer for as long as it waits for workers."""

        def stop(number: int, frame: object) -> None:
            try:
                ray.wait([controller.abort.remote()], timeout=SECONDS_TO_ABORT)
            finally:
                ray.kill(controller)
            raise KeyboardInterrupt

        signal.signal(signal.SIGINT, stop)


def fit(job: Job, examples: TrainData, run: Run, placement: Placement, ray_outlives_it: bool = True) -> None:
    with tempfile.TemporaryDirectory(prefix="ical-") as scratch, interruptible():
        on_loopback = LoopbackConfig(backend="nccl" if placement.use_gpu else "gloo", folder=scratch)
        trainer = _Trainer(
            _worker,  # type: ignore[arg-type]  # Ray's annotations describe Train V1
            train_loop_config={
                "job": job,
                "examples": ray.put(examples),
                "run": run,
                "threads": placement.cpus_per_worker,
            },
            torch_config=on_loopback if runs_embedded() else None,
            scaling_config=ray.train.ScalingConfig(
                num_workers=placement.workers,
                use_gpu=placement.use_gpu,
                resources_per_worker={"CPU": placement.cpus_per_worker},
            ),
            run_config=ray.train.RunConfig(
                name=f"ical-{uuid.uuid4().hex[:8]}",
                storage_path=scratch,
                failure_config=ray.train.FailureConfig(max_failures=job.train.max_failures),
            ),
        )
        trainer.ray_outlives_it = ray_outlives_it
        try:
            outcome = trainer.fit().return_value  # type: ignore[attr-defined]
        except ray.train.TrainingFailedError as error:
            raise TrainingError(
                f"The workers failed, after {job.train.max_failures} restarts (train.max_failures): {last_line(error)}"
            ) from error
    if outcome:
        raise outcome


def _worker(config: dict[str, Any]) -> TrainingError | None:
    require_shared(config["run"].folder, RECORD)
    torch.set_num_threads(config["threads"])
    context = ray.train.get_context()
    group = Group(context.get_world_rank(), context.get_world_size(), get_device())
    try:
        execute(config["job"], ray.get(config["examples"]), config["run"], group)
    except (DivergedError, DiskFullError) as error:
        return error  # every rank gets here at the same step, and a restart would end likewise
    return None
