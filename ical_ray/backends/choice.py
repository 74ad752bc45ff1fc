"""`scaling.backend` → the backend. Ray takes a quarter of a minute to start, so `auto` needs a reason to take it."""

import logging
import os
import sys

from ical_ray.backends.base import Backend
from ical_ray.backends.local import LocalBackend
from ical_ray.backends.placement import Placement, this_machine
from ical_ray.config.job import Scaling
from ical_ray.errors import JobError
from ical_ray.report.formatting import counted
from ical_ray.runs.preprocessor import Preprocessor
from ical_ray.runs.resolved_job import ResolvedJob

# Threads cannot share a step that holds the GIL. From this size, Ray Data's processes make up for the start
# of Ray and of Ray Train. docs/performance.md has the measurements.
TOKENISING_BYTES_FOR_RAY = 50 * 2**20
# With fewer of a batch's cheap rows for each worker, a second one gains little or loses. Measured there too.
CHEAP_ROWS_FOR_A_WORKER = 1600
log = logging.getLogger(__name__)


def backend_for_training(resolved: ResolvedJob, preprocessor: Preprocessor) -> Backend:
    return _choose(resolved.job.scaling, reason_to_train_on_ray(resolved, preprocessor))


def backend_for_prediction(scaling: Scaling, rows: int, rows_for_ray: int | None) -> Backend:
    return _choose(scaling, reason_to_predict_on_ray(scaling, rows, rows_for_ray))


def reason_to_train_on_ray(resolved: ResolvedJob, preprocessor: Preprocessor) -> str | None:
    return _reason_in_the_setup(resolved.job.scaling) or _reason_in_the_training(resolved, preprocessor)


def prepares_on_ray(resolved: ResolvedJob, preprocessor: Preprocessor) -> bool:
    """Whether a trial on an embedded Ray has Ray Data preprocess its rows. A GPU is left to Ray's own processes."""
    scaling = resolved.job.scaling
    may_use_gpu = this_machine()["GPU"] > 0 and scaling.use_gpu is not False
    return scaling.backend == "ray" or may_use_gpu or bool(_reason_in_the_training(resolved, preprocessor))


def warn_if_workers_will_not_pay(resolved: ResolvedJob, placement: Placement) -> None:
    job = resolved.job
    rows = job.train.batch_size // placement.workers
    if placement.workers == 1 or placement.use_gpu or rows >= CHEAP_ROWS_FOR_A_WORKER:
        return
    if resolved.pipeline.is_cheap_per_row(job, resolved.dataset):
        log.warning(
            "%d workers will train this model little faster than one, or slower: each has only %s of a batch, and "
            "must exchange all its gradients. Leave scaling.workers out. They pay from a train.batch_size of about %s.",
            placement.workers,
            counted(rows, "row"),
            f"{CHEAP_ROWS_FOR_A_WORKER * placement.workers:,}",
        )


def reason_to_predict_on_ray(scaling: Scaling, rows: int, rows_for_ray: int | None) -> str | None:
    may_spread = not scaling.workers and this_machine()["CPU"] > 1
    is_large = may_spread and rows_for_ray is not None and rows >= rows_for_ray
    return _reason_in_the_setup(scaling) or (f"{rows:,} rows are quicker with Ray Data" if is_large else None)


def _choose(scaling: Scaling, reason_for_ray: str | None) -> Backend:
    if scaling.backend == "local" and (scaling.workers or 1) > 1:
        raise JobError(
            f"scaling.backend=local has one worker, and scaling.workers is {scaling.workers}. "
            "Set scaling.backend=ray or scaling.workers=1."
        )
    if scaling.backend == "local" or (scaling.backend == "auto" and not reason_for_ray):
        log.info("Backend: local, in this process")
        return LocalBackend()
    log.info("Backend: ray, since %s", reason_for_ray if scaling.backend == "auto" else "scaling.backend says so")
    from ical_ray.backends.ray.backend import RayBackend

    return RayBackend()


def _reason_in_the_setup(scaling: Scaling) -> str | None:
    ray = sys.modules.get("ray")  # a process that has not imported it has no connection
    if ray and ray.is_initialized():
        return "this process is connected to it"
    if os.environ.get("RAY_ADDRESS", "") not in ("", "local"):
        return "RAY_ADDRESS names a cluster"
    if (scaling.workers or 1) > 1:
        return f"there are {scaling.workers} workers"
    return None


def _reason_in_the_training(resolved: ResolvedJob, preprocessor: Preprocessor) -> str | None:
    scaling = resolved.job.scaling
    machine = this_machine()
    if machine["GPU"] > 1 and scaling.use_gpu is not False and not scaling.workers:
        return f"this machine has {machine['GPU']:g} GPUs"
    if resolved.is_streamed or resolved.dataset.inputs is None:
        return "the data is streamed"
    is_large = resolved.dataset.input_bytes >= TOKENISING_BYTES_FOR_RAY and machine["CPU"] > 1
    if is_large and any(step.holds_gil for step in preprocessor.pending_steps(resolved)):
        return f"{resolved.dataset.input_bytes / 2**20:,.0f} MB are quicker to prepare with Ray Data"
    return None
