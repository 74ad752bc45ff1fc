"""ASHA, which asks a lagging trial to stop where Ray Tune would kill it.

The trial then ends as any run does: its scores are stored, and Ray Train frees its workers.
"""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler

from ical_ray.config.job import Job
from ical_ray.config.keys import nest
from ical_ray.runs.folder import Run
from ical_ray.tasks.metrics import score_in
from ical_ray.tasks.records import EpochRecord


def standing(history: Sequence[EpochRecord], job: Job) -> dict[str, float]:
    """Time is a percentage, since trials may differ in epochs. The score is the best so far, as a run keeps that.

    Both are of the last stage. HCP's first says nothing about the settings of its second.
    """
    scores = [score_in(record, "val") for record in history[job.epochs - job.train.epochs :]]
    return {"percent": 100 * len(scores) / job.train.epochs, "score": max(scores, default=0.0)}


class Halving(ASHAScheduler):
    """Stops the lower half after the grace period, and again whenever the time has doubled."""

    def __init__(self, grace: float, earlier: Iterable[Run]) -> None:
        super().__init__("percent", "score", "max", 100, round(100 * grace), reduction_factor=2, stop_last_trials=False)
        nobody: Any = None  # ASHA never uses the controller
        for run in earlier:
            trial: Any = SimpleNamespace(trial_id=str(run.folder))
            history, job = run.history(), Job.model_validate(nest(run.keys() | {"name": "trial"}))
            self.on_trial_add(nobody, trial)
            for epoch in range(1, min(len(history) + 1, job.epochs)):
                super().on_trial_result(nobody, trial, standing(history[:epoch], job))

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        order = trial.config["order"]
        if super().on_trial_result(tune_controller, trial, result) == self.STOP and order.may_stop:
            order.run.tell_to_stop()
        return self.CONTINUE
