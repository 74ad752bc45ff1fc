"""Brings MLflow up to date with a folder. It is safe to repeat, and never fails the run."""

from typing import Any

from ical_ray.config.job import Job
from ical_ray.config.keys import Keys, keys_of
from ical_ray.runs.folder import Run
from ical_ray.studies.folder import Study
from ical_ray.tracking import entries
from ical_ray.tracking.tracker import Tracker

_STATUS_OF_A_TRIAL = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


class MlflowLogger(Tracker):
    def __init__(self, job: Job, run: Run) -> None:
        super().__init__(keys_of(job))
        self.run = run

    def update(self, status: str) -> str:
        run_id = self.send(entries.of_run(self.run, self.keys["name"], self.keys), status)
        if status == "FINISHED":
            self.send_model(self.run, run_id)
        return run_id


class StudyLogger(Tracker):
    """A parent run, with a child for each trial."""

    def __init__(self, keys: Keys, study: Study) -> None:
        super().__init__(keys)
        self.study = study
        self.sent: dict[str, Any] = {}

    def update(self, status: str) -> str:
        parent = entries.of_study(self.study, self.keys)
        parent_id = self.send(parent, "RUNNING") if status == "RUNNING" else self.find_or_create(parent).info.run_id
        for trial in self.study.trials():
            own = _STATUS_OF_A_TRIAL.get(trial.status, "RUNNING" if status == "RUNNING" else "KILLED")
            if (state := (own, trial.status, len(trial.history()))) != self.sent.get(trial.name):
                self.send(entries.of_trial(trial, parent_id), own)
                self.sent[trial.name] = state
        if status != "RUNNING":
            self.send(parent, status)
        if status == "FINISHED" and self.study.winner.finished:
            self.send_model(self.study.winner, parent_id)
        return parent_id
