"""Which trial comes next, and what happens when one ends. The backend asks; comparisons and searches answer."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable

from ical_ray.errors import DiskFullError, IcalError, StorageError, TrainingError
from ical_ray.runs.channel import Channel
from ical_ray.runs.folder import Run
from ical_ray.runs.receiver import Receiver
from ical_ray.runs.records import TrialInfo
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.studies.budget import Budget
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.trial import Trial
from ical_ray.tasks.metrics import score_in

log = logging.getLogger(__name__)


class TrialQueue(ABC):
    """Hands out a study's trials, and records how each of them ends."""

    grace: float | None = None  # the share of its epochs after which a lagging trial is stopped
    budget: Budget | None = None

    def __init__(self, study: Study, total: int | None) -> None:
        self.study = study
        self.total = total  # it falls when trials turn out to be needless, and is None while only time limits them
        self.done = sum(run.settled for run in study.trials())
        # Another thread reads this list, so it is replaced and never changed in place.
        self.running: list[Trial] = []
        self.is_preparing = False  # whether the next trial waits for its data
        # Once Ray is up: how many workers the cluster holds, whether each has a GPU, and how they are reached.
        self.workers = 1
        self.use_gpu = False
        self.open_channel: Callable[[], Channel] = Channel
        self.receivers: dict[Trial, Receiver] = {}
        self._resolved_by_trial: dict[Trial, ResolvedJob] = {}

    # For subclasses

    @abstractmethod
    def choose(self) -> Trial | None:
        """Return the next trial. None means that there is no other, or none until the running ones have ended."""

    def make_trial(self, resolved: ResolvedJob, run: Run, info: TrialInfo, **options: bool) -> Trial:
        """Return a trial of the job, and keep the job's data for `resolved_job`. The options are fields of `Trial`."""
        trial = Trial(resolved.job, run, info, self.open_channel(), data=None, **options)
        self.receivers[trial] = Receiver(run, trial.channel)
        self._resolved_by_trial[trial] = resolved
        return trial

    def after_trial(self, run: TrialRun) -> None:
        """Remove the checkpoints that are no longer needed."""
        if run.settled:
            run.checkpoints.remove_all()

    # For the workflow and the backend

    def announce(self, kind: str, name: str) -> None:
        limits = [] if self.total is None else [f"{self.total} trials"]
        if self.budget and self.budget.is_limited:
            limits.append(f"{self.budget.seconds / 60:g} minutes")
        extent = " or ".join(limits)
        if self.study.started:
            log.info("Resuming %s: %s, and %d trials are done", name, extent, self.done)
        else:
            log.info("%s %s: %s", kind, name, extent)

    def next(self) -> Trial | None:
        """Return the trial that `choose` gives, which from now on counts as running."""
        trial = self.choose()
        if trial is None:
            return None
        self.running = [*self.running, trial]
        if isinstance(trial.run, TrialRun):
            trial.run.remove_failure()
        return trial

    def resolved_job(self, trial: Trial) -> ResolvedJob:
        return self._resolved_by_trial[trial]

    def is_overdue(self) -> bool:
        """Whether the time for trials is up. The backend then stops them, and calls `record_overdue` for each."""
        return False

    def record_overdue(self, trial: Trial) -> None:
        raise NotImplementedError

    def record_unprepared(self, trial: Trial, error: IcalError) -> None:
        """Note that a trial's data could not be preprocessed, which ends the study."""
        raise error

    def collect(self, trial: Trial) -> StorageError | None:
        """Store what the trial's worker has sent, and return the error if that fails."""
        try:
            self.receivers[trial].close()
        except StorageError as error:
            return error
        return None

    def record_end(self, trial: Trial, error: TrainingError | None, seconds: float | None = None) -> None:
        """Note that a trial has ended after so many seconds. A full disk, or a failed winner, ends the whole study."""
        error = self.collect(trial) or error
        self.running = [other for other in self.running if other is not trial]
        run = trial.run
        is_fatal = isinstance(error, DiskFullError) or not isinstance(run, TrialRun)
        if error and is_fatal:
            raise error
        if not isinstance(run, TrialRun):
            return
        self.done += 1
        count = self.done if self.total is None else f"{self.done}/{self.total}"
        heading = f"[{count}] {trial.info['label']}"
        if error:
            run.write_failure(error)
            log.warning("%s failed. %s", heading, error)
        else:
            log.info("%s: %s", heading, _describe_score(trial))
        self.after_trial(run)


def _describe_score(trial: Trial) -> str:
    result = trial.run.result()
    if trial.with_test_rows:
        text = f"test {score_in(result['metrics'], 'test'):.1%}"
    else:
        text = f"validation {score_in(result['metrics'], 'val'):.1%}"
    if result["stopped_early"]:
        text += f", stopped after epoch {result['epochs']}"
    return text
