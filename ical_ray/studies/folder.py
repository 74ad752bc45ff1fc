"""The folder of a comparison or a search, with a folder for each trial. A search's is also its winner's run folder."""

from typing import cast

from ical_ray.config.keys import Keys, without_credentials
from ical_ray.data.warning_log import distinct
from ical_ray.errors import DivergedError, TrainingError
from ical_ray.io.paths import Location
from ical_ray.runs import checkpoints
from ical_ray.runs.folder import FILES, PIPELINE_FILES, RECORD, RESULT, SNAPSHOTS, STUDY_RECORD, Run
from ical_ray.runs.stored import LOG, REPORT, Stored, new_record
from ical_ray.studies.records import FINDINGS, Failure, Findings, StudyFacts, StudyRecord, TimeRecord, TrialStatus, Verb

FAILURE = "failure.json"
TIME = "time.json"


class TrialRun(Run):
    """A trial's folder: a run folder without a model."""

    keeps_model = False

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def status(self) -> TrialStatus:
        if self.finished:
            return "stopped" if self.result()["stopped_early"] else "finished"
        return "failed" if self.failure else "unfinished"

    @property
    def failure(self) -> Failure | None:
        return self.json(FAILURE) if self.has(FAILURE) and not self.finished else None

    @property
    def diverged(self) -> bool:
        failure = self.failure
        return failure is not None and failure["diverged"]

    @property
    def settled(self) -> bool:
        """Whether running it again would change nothing. A crash, unlike a divergence, may not recur."""
        return self.finished or self.diverged

    def write_failure(self, error: TrainingError) -> None:
        failure = Failure(error=str(error), diverged=isinstance(error, DivergedError))
        self.write_json(FAILURE, failure)

    def remove_failure(self) -> None:
        self.remove(FAILURE)


class Study(Stored):
    """A study's folder, at any stage of the study."""

    @property
    def started(self) -> bool:
        return self.has(STUDY_RECORD)

    @property
    def finished(self) -> bool:
        return self.has(FINDINGS) and self.findings()["complete"]

    @property
    def winner(self) -> Run:
        return Run(self.folder)

    def baseline(self, name: str) -> Run:
        """Return the run of a job that a search's winner is held against."""
        return Run(self.folder / name)

    # Writing

    def begin(self, verb: Verb, keys: Keys, facts: StudyFacts) -> None:
        """Claim the folder, or reopen it for more trials."""
        (self.folder / FINDINGS).remove()
        if self.started:
            record = self.record()
            record["keys"] = keys
        else:
            record = {**new_record(), "verb": verb, **facts, "keys": keys}
        (self.folder / STUDY_RECORD).write_json(without_credentials(record))

    def write_keys(self, keys: Keys) -> None:
        """Replace the keys in the record of a study that has begun."""
        record = self.record()
        record["keys"] = without_credentials(keys)
        (self.folder / STUDY_RECORD).write_json(record)

    def write_warnings(self, warnings: list[str]) -> None:
        """Add the warnings about the data to the record of a study that has begun."""
        record = self.record()
        record["warnings"] = warnings
        (self.folder / STUDY_RECORD).write_json(record)

    def write_findings(self, findings: Findings) -> None:
        (self.folder / FINDINGS).write_json(findings)

    def write_time_record(self, record: TimeRecord) -> None:
        (self.folder / TIME).write_json(record)

    def promote_best(self, trial: TrialRun) -> None:
        """Make this trial the winner, unless it is."""
        winner = self.winner
        if winner.started and winner.record()["trial"]["name"] == trial.name:
            return
        self._remove_winner()
        self.continue_from(trial, winner)

    def continue_from(self, trial: TrialRun, run: Run) -> None:
        """Set the run to go on from where the trial ended. Without the trial's checkpoint, the run trains anew."""
        saved = checkpoints.names_in(trial.checkpoints)
        if saved and trial.status == "finished":
            newest = saved[-1]
            (run.folder / SNAPSHOTS).write((trial.folder / SNAPSHOTS).read())
            (run.checkpoints / newest).write((trial.checkpoints / newest).read())

    def copy_winner(self, run: Run) -> None:
        """Copy the finished winner's run, with its result last."""
        (run.folder / PIPELINE_FILES).write_all(self.winner.pipeline_files())
        for name in FILES:
            if name not in (LOG, REPORT, RESULT) and self.has(name):
                (run.folder / name).write(self.read(name))
        (run.folder / RESULT).write(self.read(RESULT))

    def _remove_winner(self) -> None:
        # These two go first, so that a removal that is cut short leaves nothing that looks like a whole run.
        (self.folder / RESULT).remove()
        (self.folder / RECORD).remove()
        for name in FILES:
            if name != LOG:
                (self.folder / name).remove()
        self.winner.checkpoints.remove_all()
        (self.folder / PIPELINE_FILES).remove_all()

    # Reading

    def record(self) -> StudyRecord:
        return cast(StudyRecord, self.versioned(STUDY_RECORD))

    def findings(self) -> Findings:
        """Return `ComparisonFindings` or `SearchFindings`, as the record's verb says."""
        return self.json(FINDINGS)

    def time_record(self) -> TimeRecord:
        nothing_spent = TimeRecord(seconds=0.0, epoch_seconds={}, seconds_to_resume={})
        return nothing_spent | self.json(TIME) if self.has(TIME) else nothing_spent

    def warnings(self) -> list[str]:
        """Return the warnings about the data, and then those of a search's winner."""
        of_data = self.record().get("warnings", [])
        of_winner = self.winner.warnings() if self.winner.finished else []
        return distinct([*of_data, *of_winner])

    def trial(self, number: int | str) -> TrialRun:
        return TrialRun(self.trial_folder(int(number)))

    def trial_folder(self, number: int) -> Location:
        return self.folder / "trials" / f"{number:04d}"

    def trial_numbers(self) -> list[int]:
        return sorted(int(name) for name in (self.folder / "trials").names() if name.isdecimal())

    def trials(self) -> list[TrialRun]:
        """Return the trials that have begun, in the order of their numbers."""
        trials = [self.trial(number) for number in self.trial_numbers()]
        return [trial for trial in trials if trial.started]

    def finished_trials(self) -> list[TrialRun]:
        """Return the trials that have a score, which those that were stopped early have too."""
        return [trial for trial in self.trials() if trial.finished]
