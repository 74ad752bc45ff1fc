"""A search's time: how much is left, and how long its trials take."""

import math
import statistics
import time
from collections.abc import Callable, Mapping

from ical_ray.runs.progress import Progress
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.studies.folder import Study
from ical_ray.studies.records import TimeRecord
from ical_ray.studies.standings import backbone_of


class Budget:
    """`tune.minutes`, less what earlier commands have spent under the search's name. Without it, time has no end."""

    def __init__(
        self, study: Study, minutes: float | None, began_at: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.study = study
        self.seconds = 60 * minutes if minutes else math.inf
        self.began_at = began_at
        self.clock = clock
        earlier = study.time_record()
        self.spent_earlier = earlier["seconds"]
        self.epoch_seconds = earlier["epoch_seconds"]
        self.seconds_to_resume = earlier["seconds_to_resume"]

    @property
    def is_limited(self) -> bool:
        return self.seconds < math.inf

    @property
    def seconds_spent(self) -> float:
        return self.spent_earlier + self.clock() - self.began_at

    @property
    def seconds_left(self) -> float:
        return self.seconds - self.seconds_spent

    def save(self) -> None:
        """Store the time spent. An overrun is left out, so that minutes that are added later all count."""
        if self.is_limited:
            spent = min(self.seconds_spent, self.seconds)
            record = TimeRecord(
                seconds=spent, epoch_seconds=self.epoch_seconds, seconds_to_resume=self.seconds_to_resume
            )
            self.study.write_time_record(record)

    def note_trial(self, name: str, seconds: float, epochs: int) -> None:
        self.epoch_seconds[name] = seconds / epochs

    def note_interruption(self, name: str, progress: Progress, repeated_share: float) -> None:
        """Estimate the rest of a trial from its own pace. On resuming, a share of its work so far is done again."""
        if progress.seconds_left:
            seconds_so_far = progress.seconds_left * progress.step / (progress.steps - progress.step)
            self.seconds_to_resume[name] = progress.seconds_left + repeated_share * seconds_so_far
            self.save()

    def training_seconds(self, resolved: ResolvedJob, jobs: Mapping[str, ResolvedJob]) -> float:
        """Estimate a job's training from the trials of its backbone, or else from all. Before any has ended, it is 0.

        `jobs` has each trial's job by the trial's name.
        """
        timed = {name: seconds for name, seconds in self.epoch_seconds.items() if name in jobs}
        alike = [seconds for name, seconds in timed.items() if backbone_of(jobs[name]) == backbone_of(resolved)]
        return resolved.job.epochs * statistics.median(alike or timed.values() or [0.0])
