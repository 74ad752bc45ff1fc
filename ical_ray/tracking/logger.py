"""Brings MLflow up to date with a folder. It is safe to repeat, and never fails the run."""

from ical_ray.audits.folder import Audit
from ical_ray.config.job import Job
from ical_ray.config.keys import Keys, keys_of
from ical_ray.runs.folder import Run
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.tracking import entries
from ical_ray.tracking.tracker import Tracker

_MLFLOW_STATUS_OF_A_TRIAL = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


class MlflowLogger(Tracker):
    """Logs a run, and its model once it has finished."""

    def __init__(self, job: Job, run: Run) -> None:
        super().__init__(keys_of(job))
        self.run = run

    def update(self, status: str) -> str:
        entry = entries.of_run(self.run, self.keys["name"], self.keys)
        run_id = self.experiment.send(entry, status)
        if status == "FINISHED":
            self.model_uri = self.experiment.send_model(self.run, run_id)
        return run_id


class AuditLogger(Tracker):
    """Logs an audit, which has no model."""

    def __init__(self, keys: Keys, audit: Audit) -> None:
        super().__init__(keys)
        self.audit = audit

    def update(self, status: str) -> str:
        return self.experiment.send(entries.of_audit(self.audit, self.keys), status)


class StudyLogger(Tracker):
    """Logs a study as a parent run, with a child for each trial."""

    def __init__(self, keys: Keys, study: Study) -> None:
        super().__init__(keys)
        self.study = study
        # By a trial's name, what it was when it was last sent: its status there, its status here, and its epochs.
        self.sent_states: dict[str, tuple[str, str, int]] = {}
        self.parent_id: str | None = None

    def update(self, status: str) -> str:
        parent = entries.of_study(self.study, self.keys)
        is_running = status == "RUNNING"
        # A parent starts before its children, and ends after them.
        if is_running:
            parent_id = self.experiment.send(parent, status)
        else:
            parent_id = self.experiment.find_or_create_run(parent).info.run_id
        if parent_id != self.parent_id:  # the parent, or its experiment, has been deleted
            self.parent_id = parent_id
            self.sent_states.clear()
        for trial in self.study.trials():
            self._send_trial_if_changed(trial, parent_id, is_running)
        if not is_running:
            self.experiment.send(parent, status)
        if status == "FINISHED" and self.study.winner.finished:
            self.model_uri = self.experiment.send_model(self.study.winner, parent_id)
        return parent_id

    def _send_trial_if_changed(self, trial: TrialRun, parent_id: str, study_is_running: bool) -> None:
        _, sent_status, _ = self.sent_states.get(trial.name, (None, None, 0))
        if sent_status in ("finished", "stopped"):  # it will not change again
            return
        status = trial.status
        if_unfinished = "RUNNING" if study_is_running else "KILLED"
        mlflow_status = _MLFLOW_STATUS_OF_A_TRIAL.get(status, if_unfinished)
        state = (mlflow_status, status, len(trial.history()))
        if state != self.sent_states.get(trial.name):
            self.experiment.send(entries.of_trial(trial, parent_id), mlflow_status)
            self.sent_states[trial.name] = state
