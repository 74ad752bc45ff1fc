"""ASHA (asynchronous successive halving), which asks a lagging trial to stop where Ray Tune would kill it.

The trial then ends as any run does: its scores are stored, and Ray Train frees its workers.
"""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler

from ical_ray.config.job import Job
from ical_ray.config.keys import nest
from ical_ray.runs.folder import Run
from ical_ray.studies.trial import Trial
from ical_ray.tasks.metrics import score_in
from ical_ray.tasks.records import EpochRecord


def asha_metrics(history: Sequence[EpochRecord], job: Job) -> dict[str, float]:
    """Return a trial's time and score, as ASHA ranks them.

    Time is a percentage, since trials may differ in epochs. The score is the best so far, as a run keeps that epoch.
    Both are of the last stage, because an earlier stage says nothing about the settings of a later one.
    """
    earlier_epochs = job.epochs - job.train.epochs
    scores = [score_in(record, "val") for record in history[earlier_epochs:]]
    return {"percent": 100 * len(scores) / job.train.epochs, "score": max(scores, default=0.0)}


class Halving(ASHAScheduler):
    """Stops the lower half after the grace period, and again whenever the time has doubled."""

    def __init__(self, grace: float, earlier: Iterable[Run]) -> None:
        super().__init__(
            time_attr="percent",
            metric="score",
            mode="max",
            max_t=100,
            grace_period=round(100 * grace),
            reduction_factor=2,
            stop_last_trials=False,
        )
        for run in earlier:
            self._replay(run)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        """Tell a trial to stop if it lags. `trial` is Tune's, and its config holds ours."""
        study_trial: Trial = trial.config["trial"]
        decision = super().on_trial_result(tune_controller, trial, result)
        if decision == self.STOP and study_trial.may_stop:
            study_trial.channel.tell_to_stop()
        return self.CONTINUE

    def _replay(self, run: Run) -> None:
        """Show ASHA the epochs of a finished trial, so that new trials are ranked against it."""
        controller: Any = None  # ASHA never uses it
        trial: Any = SimpleNamespace(trial_id=str(run.folder))
        job = Job.model_validate(nest(run.keys() | {"name": "trial"}))
        history = run.history()[: job.epochs - 1]  # a trial does not report its last epoch
        self.on_trial_add(controller, trial)
        for epoch in range(1, len(history) + 1):
            super().on_trial_result(controller, trial, asha_metrics(history[:epoch], job))
