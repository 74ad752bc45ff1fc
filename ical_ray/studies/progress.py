"""How far a study has come, and how long it has left."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from ical_ray.runs.progress import Progress
from ical_ray.studies.queue import TrialQueue

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyProgress:
    ended: int
    trials: int
    share: float  # of all the work, with that of the running trials
    seconds_left: float | None


class Pace:
    """How long a study's trials take, without the pauses in which another arm's data is prepared.

    Work is counted in trials, and a running trial counts by the share of its steps that it has taken.
    """

    def __init__(self) -> None:
        self._seconds = 0.0
        self._work = 0.0
        self._previous: tuple[float, float] | None = None

    def update(self, now: float, work_done: float, is_paused: bool) -> None:
        """Count the time and the work since the previous call. The first call only starts the clock."""
        if self._previous and not is_paused:
            previous_time, previous_work = self._previous
            self._seconds += now - previous_time
            self._work += work_done - previous_work
        self._previous = (now, work_done)

    def seconds_for(self, work: float) -> float | None:
        return self._seconds / self._work * work if self._work > 0 else None


class StudyFollower:
    """Each call shows the study's progress, and returns a value that changes when an epoch or a trial ends."""

    def __init__(self, queue: TrialQueue, show: Callable[[StudyProgress], None]) -> None:
        self.queue = queue
        self.show = show
        self.pace = Pace()
        self.logged_notices: set[str] = set()
        self.has_started = False  # the time that the first worker takes to start says nothing of the pace

    def __call__(self) -> object:
        queue = self.queue
        reports = [Progress.read(trial.run) for trial in queue.running]
        running = [progress for progress in reports if progress]
        self._log_new_notices(running)

        partial_work = sum(progress.step / progress.steps for progress in running)
        work_done = min(queue.done + partial_work, queue.total)
        if running:
            self.has_started = True
        if self.has_started:
            self.pace.update(time.monotonic(), work_done, is_paused=queue.is_preparing)
        seconds_left = self.pace.seconds_for(queue.total - work_done)
        self.show(StudyProgress(queue.done, queue.total, work_done / queue.total, seconds_left))
        return queue.done, [progress.latest for progress in running]

    def _log_new_notices(self, running: list[Progress]) -> None:
        for progress in running:
            for notice in progress.notices:
                if notice not in self.logged_notices:
                    log.warning("%s", notice)
                    self.logged_notices.add(notice)
