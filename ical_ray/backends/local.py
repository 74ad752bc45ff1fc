"""Work in the command's own process. It gives what one Ray worker gives, and never imports Ray."""

import ctypes
import logging
import threading
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import pyarrow as pa
import torch

from ical_ray.backends.base import Backend
from ical_ray.backends.output import last_line, printing_to
from ical_ray.backends.placement import Placement, place, this_machine
from ical_ray.backends.torch_state import default_torch_state, torch_threads
from ical_ray.config.job import Job, Scaling
from ical_ray.data.readers.unlabelled import Block
from ical_ray.errors import DiskFullError, DivergedError, IcalError, TrainingError
from ical_ray.io.paths import Location
from ical_ray.pipelines.steps import BlockFunction, Blocks, Step
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.decisions import decide
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.runs.trainer import Worker
from ical_ray.training.group import Group

log = logging.getLogger(__name__)


class LocalBackend(Backend):
    name = "local"
    map_windows = map

    @contextmanager
    def running(self, log_file: Path) -> Iterator[None]:
        with printing_to(log_file):
            yield

    def place(self, scaling: Scaling, storage: Location) -> Placement:
        return place(scaling.model_copy(update={"workers": 1}), [this_machine()], embedded=True)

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
        threads = 1 if use_gpu and step.runs_model else int(this_machine()["CPU"])
        with self.explaining(step.message), default_torch_state(), torch_threads(1):
            yield from _map_in_threads(function, blocks, threads)

    def fit(self, job: Job, data: TrainData, run: Run, placement: Placement, worker: Worker) -> None:
        group = Group(device=torch.device("cuda" if placement.use_gpu else "cpu"))
        restarts = job.train.max_failures
        for attempt in range(1 + restarts):
            try:
                with default_torch_state(), torch_threads(placement.cpus_per_worker), _callers_generators_kept(group):
                    worker(job, data, run, group)
                return
            except (DivergedError, DiskFullError):  # a restart would end likewise
                raise
            except Exception as error:
                traceback.print_exc()
                if attempt == restarts:
                    raise TrainingError(
                        f"The worker failed, after {restarts} restarts (train.max_failures): {_describe(error)}"
                    ) from error

    def predict(
        self, run: Run, predictor: Predictor, blocks: Iterable[Block], top_k: int | None, workers: int | None
    ) -> Iterator[tuple[Block, pa.Table]]:
        for block in blocks:
            yield block, decide(predictor, block.inputs, top_k)


def _describe(error: Exception) -> str:
    """Return the last line of the error's traceback. Without its type, a `KeyError` would be only the key."""
    return last_line("".join(traceback.format_exception_only(error)))


def _callers_generators_kept(group: Group) -> AbstractContextManager[None]:
    """The loop reseeds torch at every step, and the process may be a user's notebook."""
    return torch.random.fork_rng(devices=[group.device] if group.device.type == "cuda" else [])


class _CancelledError(BaseException):
    """Ends a block whose result nobody waits for any more."""


def _map_in_threads(function: BlockFunction, blocks: Iterable[pa.Table], threads: int) -> Iterator[pa.Table]:
    """Yield the results in order. Few blocks are read ahead, so that memory does not grow with their number."""
    busy: set[int] = set()

    def run(block: pa.Table) -> pa.Table:
        busy.add(threading.get_ident())
        try:
            return function(block)
        finally:
            busy.discard(threading.get_ident())

    pending: deque[Future[pa.Table]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for block in blocks:
            pending.append(pool.submit(run, block))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        # A block may take a minute, and Ctrl-C reaches only the main thread.
        for thread in list(busy):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_CancelledError))
        pool.shutdown()
