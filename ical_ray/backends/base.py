"""A backend knows where work runs: it maps a function over blocks of rows, and runs a fit."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from ical_ray.backends.placement import Placement
from ical_ray.config.job import Job, Scaling
from ical_ray.data.readers.unlabelled import Block
from ical_ray.io.paths import Location
from ical_ray.pipelines.steps import BlockMapper
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.channel import Channel
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.runs.records import BackendName
from ical_ray.runs.trainer import Worker


class Backend(BlockMapper, ABC):
    """Its other methods may be called only inside `running`."""

    name: ClassVar[BackendName]

    @abstractmethod
    def running(self, log_file: Path) -> AbstractContextManager[None]:
        """Start what the work needs, for the length of the block. What is printed meanwhile goes to the file."""

    @abstractmethod
    def place(self, scaling: Scaling, storage: Location) -> Placement:
        """Return the workers that a run gets, once there is room for them."""

    def keeping_room(self, placement: Placement, scaling: Scaling) -> AbstractContextManager[None]:
        """Surround a fit, and end it with an error if the room for its workers goes and does not come back."""
        return nullcontext()

    def open_channel(self) -> Channel:
        """Return a new channel, which this backend's workers can use."""
        return Channel()

    @abstractmethod
    def fit(self, job: Job, data: TrainData, run: Run, placement: Placement, worker: Worker) -> None:
        """Call `worker` on each worker, to train the run to its end. Those that fail are restarted, and resume."""

    @abstractmethod
    def predict(
        self, run: Run, predictor: Predictor, blocks: Iterable[Block], top_k: int | None, scaling: Scaling
    ) -> Iterator[tuple[Block, pa.Table]]:
        """Yield each block, in order, with its decisions. The predictor is the run's, so its code is trusted."""
