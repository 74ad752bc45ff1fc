"""One run of a study, as its queue orders it and as a worker receives it."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

from ical_ray.config.job import Job
from ical_ray.pipelines.train_data import TrainData
from ical_ray.runs.channel import Channel
from ical_ray.runs.folder import Run
from ical_ray.runs.records import TrialInfo


class DataReference(Protocol):
    """A small handle by which a worker fetches preprocessed data."""

    def get(self, with_test_rows: bool) -> TrainData: ...


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """It is sent to a worker, so it holds no dataset. `TrialQueue.resolved_job` has that, on the driver."""

    job: Job
    run: Run  # a `TrialRun`, but for a search's winner
    info: TrialInfo
    channel: Channel
    with_test_rows: bool = True
    reports_epochs: bool = False  # to early stopping, which ranks the trials by them
    may_stop: bool = False  # whether early stopping may end it
    data: DataReference | None = None  # set by the backend as the trial starts

    def __deepcopy__(self, memo: Any) -> Self:
        """Return the trial itself, which is immutable. Ray Tune copies a trial's config at every result."""
        return self

    def __repr__(self) -> str:
        return self.run.folder.name
