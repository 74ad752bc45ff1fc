"""Which trial comes next, and what happens when one ends. The cluster asks; comparisons and searches answer."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from ical_ray.errors import DiskFullError, TrainingError
from ical_ray.runs.folder import Run
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.tasks.metrics import score_in

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Trial:
    resolved: ResolvedJob
    run: Run
    about: dict[str, Any]  # its `name`, a `label` for people, and the `keys` in which it differs from the others
    with_test_rows: bool = True
    may_stop: bool = False


class TrialQueue(ABC):
    grace: float | None = None  # the share of its epochs after which a lagging trial is stopped

    def __init__(self, study: Study, trials: int) -> None:
        self.study, self.trials = study, trials
        self.done = sum(run.settled for run in study.trials())
        self.running: list[Trial] = []
        self.preparing = False  # whether the next trial waits for its data

    @abstractmethod
    def choose(self) -> Trial | None:
        """None if there is no other, or none until those that are running have ended."""

    def next(self) -> Trial | None:
        if trial := self.choose():
            self.running = [*self.running, trial]
            if isinstance(trial.run, TrialRun):
                trial.run.forget_failure()
        return trial

    def announce(self, kind: str, name: str) -> None:
        opening, left = ("Resuming", f", of which {self.done} are done") if self.study.started else (kind, "")
        log.info("%s %s: %d trials%s", opening, name, self.trials, left)

    def scored(self) -> list[TrialRun]:
        return [run for run in self.study.trials() if run.finished]

    def ended(self, trial: Trial, error: TrainingError | None) -> None:
        self.running = [other for other in self.running if other is not trial]
        if not isinstance(run := trial.run, TrialRun) or isinstance(error, DiskFullError):
            if error:
                raise error
            return
        self.done += 1
        place = f"[{self.done}/{self.trials}] {trial.about['label']}"
        if error:
            run.fail(error)
            log.warning("%s failed. %s", place, error)
        else:
            result = run.result()
            rows, split = ("test", "test") if trial.with_test_rows else ("validation", "val")
            stopped = f", stopped after epoch {result['epochs']}" if result["stopped_early"] else ""
            log.info("%s: %s %.2f%%%s", place, rows, 100 * score_in(result["metrics"], split), stopped)
        self.tidy(run)

    def tidy(self, run: TrialRun) -> None:
        if run.settled:
            run.checkpoints.remove_all()
