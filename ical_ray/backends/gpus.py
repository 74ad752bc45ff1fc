"""A GPU counts only once torch has run a kernel on it. Ray counts any card, and torch some that it cannot use."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from ical_ray.backends.placement import usable_cpus
from ical_ray.config.job import Scaling
from ical_ray.errors import JobError
from ical_ray.training import devices

if TYPE_CHECKING:
    from ical_ray.runs.predictor import Predictor

DEVICE_KEYS = ("scaling.use_gpu", "scaling.scoring_batch_size")  # of whatever runs a finished model
log = logging.getLogger(__name__)


def gpu_fault(count: int = 1, may_be_busy: bool = False) -> str | None:
    """Return why torch cannot use this process's first `count` GPUs, if it cannot. It leaves a context on each.

    Where they `may_be_busy`, one that other work fills or holds passes, since Ray will wait for its turn.
    """
    for index in range(count):
        try:
            devices.try_kernel(index)
        except Exception as error:  # an AssertionError from a build for CPUs, else several kinds
            is_busy = devices.is_out_of_memory(error) or "busy or unavailable" in str(error)
            if not (is_busy and may_be_busy):
                return str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__
    return None


def uses_local_gpu(use_gpu: bool | None) -> bool:
    """Settle `scaling.use_gpu` for work in this process, which takes the first card."""
    if use_gpu is False or (use_gpu is None and not torch.cuda.device_count()):
        return False
    fault = gpu_fault()
    if fault is None:
        return True
    reason = f"torch cannot use a GPU on this machine ({fault})"
    if use_gpu:
        raise refusal(reason)
    warn_of_cpus(reason)
    return False


def move_predictors(predictors: "Sequence[Predictor]", scaling: Scaling) -> None:
    """Put the predictors on this process's GPU if `scaling` leads there, with its cores decoding ahead of it."""
    use_gpu = uses_local_gpu(scaling.use_gpu)
    if use_gpu:
        log.info("Predicting on 1 GPU")
    for predictor in predictors:
        predictor.run_on(devices.device_for(use_gpu), scaling.scoring_batch_size, usable_cpus() if use_gpu else 1)


def refusal(reason: str) -> JobError:
    return JobError(f"scaling.use_gpu is true, but {reason}. Set scaling.use_gpu=false to use the CPUs.")


def warn_of_cpus(reason: str) -> None:
    log.warning("Using the CPUs, since %s. scaling.use_gpu=false skips this check", reason)
