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
from ray.train.torch import get_device

from ical_ray.backends.output import last_line
from ical_ray.backends.placement import Placement
from ical_ray.backends.ray import private
from ical_ray.backends.ray.interrupts import interruptible
from ical_ray.backends.ray.lost_nodes import fenced
from ical_ray.backends.ray.process_group import torch_config
from ical_ray.backends.ray.sharing import require_shared
from ical_ray.config.job import Job
from ical_ray.errors import GpuMemoryError, PermanentError, TrainingError
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.folder import RECORD, Run
from ical_ray.runs.learners import explaining_batch_size
from ical_ray.runs.trainer import Worker
from ical_ray.training.group import Group

SECONDS_TO_ABORT = 2  # `ray job stop` kills after three


def fit(
    job: Job, data: TrainData, run: Run, placement: Placement, worker: Worker, ray_outlives_it: bool = True
) -> None:
    """Train the run on DDP workers. A Ray that ends with the command needs nobody to free their cores."""
    with tempfile.TemporaryDirectory(prefix="ical-") as scratch, interruptible():
        trainer = private.trainer_type(
            with_cleaner=ray_outlives_it, handle_ctrl_c=_abort_on_ctrl_c
        )(
            _worker,  # type: ignore[arg-type]  # Ray's annotations describe Train V1
            train_loop_config={
                "worker": worker,
                "job": job,
                "data": ray.put(data),
                "run": run,
                "threads": placement.cpus_per_worker,
            },
            torch_config=torch_config(placement.use_gpu, scratch),
            scaling_config=ray.train.ScalingConfig(
                num_workers=placement.workers,
                use_gpu=placement.use_gpu,
                resources_per_worker={"CPU": placement.cpus_per_worker},
                label_selector=placement.label_selector or None,  # type: ignore[call-arg]
            ),
            run_config=ray.train.RunConfig(
                name=f"ical-{uuid.uuid4().hex[:8]}",
                storage_path=scratch,
                failure_config=ray.train.FailureConfig(max_failures=job.train.max_failures),
                callbacks=[_StopOnGpuMemory()],  # type: ignore[list-item]
            ),
        )
        try:
            failure = trainer.fit().return_value  # type: ignore[attr-defined]
        except ray.train.TrainingFailedError as error:
            cause = getattr(error, "controller_failure", None)
            if isinstance(cause, GpuMemoryError):
                raise cause from None
            raise TrainingError(
                f"The workers failed, after {job.train.max_failures} restarts (train.max_failures): {last_line(error)}"
            ) from error
    if failure:
        raise failure


class _StopOnGpuMemory(ray.train.UserCallback):
    """An error in a callback ends the run without a restart."""

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        for error in worker_exceptions.values():
            if isinstance(error, GpuMemoryError):
                raise error


def _worker(config: dict[str, Any]) -> TrainingError | None:
    require_shared(config["run"].folder, RECORD)
    torch.set_num_threads(config["threads"])
    context = ray.train.get_context()
    group = Group(context.get_world_rank(), context.get_world_size(), get_device())
    try:
        with fenced(), explaining_batch_size(config["job"]):
            config["worker"](config["job"], ray.get(config["data"]), config["run"], group)
    except GpuMemoryError:
        raise  # it may be this rank's alone, and the others would wait for it
    except PermanentError as error:
        return error  # every rank gets here at the same step, and a restart would end likewise
    return None


def _abort_on_ctrl_c(controller: Any) -> None:
    """Ray's own handler waits for the controller, which does not answer for as long as it waits for workers."""

    def abort(number: int, frame: object) -> None:
        try:
            ray.wait([controller.abort.remote()], timeout=SECONDS_TO_ABORT)
        finally:
            ray.kill(controller)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, abort)
