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
    trials: int | None  # None if only the time limits them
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
        receivers = [queue.receivers[trial] for trial in queue.running]
        reports = [receiver.poll() for receiver in receivers]
        running = [progress for progress in reports if progress]
        self._log_new_notices(running)

        # A search ends with its trials or with its time, whichever comes first.
        outlooks: list[tuple[float, float | None]] = []
        if queue.total is not None:
            outlooks.append(self._outlook_of_trials(queue.total, running))
        if queue.budget and queue.budget.is_limited:
            seconds_left = max(queue.budget.seconds_left, 0.0)
            outlooks.append((1 - seconds_left / queue.budget.seconds, seconds_left))
        share = max(share for share, _ in outlooks)
        soonest = min((seconds for _, seconds in outlooks if seconds is not None), default=None)
        self.show(StudyProgress(queue.done, queue.total, share, soonest))
        return queue.done, [receiver.stored_history for receiver in receivers]

    def _outlook_of_trials(self, total: int, running: list[Progress]) -> tuple[float, float | None]:
        """Return the share of the trials' work that is done, and the seconds that the rest will take."""
        partial_work = sum(progress.step / progress.steps for progress in running)
        work_done = min(self.queue.done + partial_work, total)
        if running:
            self.has_started = True
        if self.has_started:
            self.pace.update(time.monotonic(), work_done, is_paused=self.queue.is_preparing)
        return work_done / total, self.pace.seconds_for(total - work_done)

    def _log_new_notices(self, running: list[Progress]) -> None:
        for progress in running:
            for notice in progress.notices:
                if notice not in self.logged_notices:
                    log.warning("%s", notice)
                    self.logged_notices.add(notice)
