"""Work in the command's own process. It gives what one Ray worker gives, and never imports Ray."""

import logging
import traceback
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import torch

from ical_ray.backends.base import Backend
from ical_ray.backends.gpus import move_predictors, uses_local_gpu
from ical_ray.backends.output import last_line, printing_to
from ical_ray.backends.placement import Placement, place, usable_cpus
from ical_ray.backends.torch_state import default_torch_state, torch_threads
from ical_ray.config.job import Job, Scaling
from ical_ray.data.readers.unlabelled import Block
from ical_ray.errors import IcalError, PermanentError, TrainingError
from ical_ray.io.paths import Location
from ical_ray.pipelines.steps import BlockFunction, Blocks, Step, with_decoded
from ical_ray.pipelines.threads import map_in_threads
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.decisions import decide
from ical_ray.runs.folder import Run
from ical_ray.runs.learners import explaining_batch_size
from ical_ray.runs.predictor import Predictor
from ical_ray.runs.trainer import Worker
from ical_ray.training.devices import device_for
from ical_ray.training.group import Group

ROWS_DECODED_AT_ONCE = 4096  # ahead of the GPU. At 224 pixels, they take 600 MB.
log = logging.getLogger(__name__)


class LocalBackend(Backend):
    name = "local"
    map_windows = map

    @contextmanager
    def running(self, log_file: Path) -> Iterator[None]:
        with printing_to(log_file):
            yield

    def place(self, scaling: Scaling, storage: Location) -> Placement:
        machine = {"CPU": usable_cpus(), "GPU": int(uses_local_gpu(scaling.use_gpu))}
        return place(scaling.model_copy(update={"workers": 1}), [machine], embedded=True)

    def announce(self, message: str) -> None:
        log.info("%s", message)

    @contextmanager
    def explaining(self, doing: str) -> Iterator[None]:
        try:
            yield
        except IcalError:
            raise
        except Exception as error:
            traceback.print_exc()
            raise TrainingError(f"{doing} failed: {_describe(error)}") from error

    def map_blocks(self, step: Step, function: BlockFunction, blocks: Blocks, use_gpu: bool) -> Iterator[pa.Table]:
        """A block gets one thread, as in a Ray task. So its rounding does not depend on the number of cores."""
        with self.explaining(step.message), default_torch_state(), torch_threads(1):
            if not (use_gpu and step.runs_model):
                yield from map_in_threads(function, blocks, usable_cpus())
            elif not step.decode:
                yield from map_in_threads(function, blocks, 1)
            else:
                decode = partial(with_decoded, decode=step.decode, is_reused=blocks.is_reused)
                threads = min(usable_cpus(), ROWS_DECODED_AT_ONCE // blocks.block_rows)
                with closing(map_in_threads(decode, blocks, threads)) as decoded:
                    yield from map_in_threads(function, decoded, 1)

    def fit(self, job: Job, data: TrainData, run: Run, placement: Placement, worker: Worker) -> None:
        group = Group(device=device_for(placement.use_gpu))
        restarts = job.train.max_failures
        for attempt in range(1 + restarts):
            try:
                with (
                    default_torch_state(),
                    torch_threads(placement.cpus_per_worker),
                    _callers_generators_kept(group),
                    explaining_batch_size(job),
                ):
                    worker(job, data, run, group)
                return
            except PermanentError:
                raise
            except Exception as error:
                traceback.print_exc()
                if attempt == restarts:
                    raise TrainingError(
                        f"The worker failed, after {restarts} restarts (train.max_failures): {_describe(error)}"
                    ) from error

    def predict(
        self, run: Run, predictor: Predictor, blocks: Iterable[Block], top_k: int | None, scaling: Scaling
    ) -> Iterator[tuple[Block, pa.Table]]:
        move_predictors([predictor], scaling)
        for block in blocks:
            yield block, decide(predictor, block.inputs, top_k)


def _describe(error: Exception) -> str:
    """Return the last line of the error's traceback. Without its type, a `KeyError` would be only the key."""
    return last_line("".join(traceback.format_exception_only(error)))


def _callers_generators_kept(group: Group) -> AbstractContextManager[None]:
    """The loop reseeds torch at every step, and the process may be a user's notebook."""
    return torch.random.fork_rng(devices=[group.device] if group.device.type == "cuda" else [])
