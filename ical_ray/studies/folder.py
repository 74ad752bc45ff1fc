"""The folder of a comparison or a search, with a folder for each trial. A search's is also its winner's run folder."""

from typing import Any, Literal

from ical_ray.config.keys import Keys, without_credentials
from ical_ray.errors import DivergedError, TrainingError
from ical_ray.runs import checkpoints
from ical_ray.runs.folder import FILES, PIPELINE_FILES, RECORD, RESULT, SNAPSHOTS, STUDY_RECORD, Run
from ical_ray.runs.stored import LOG, Stored, new_record

FINDINGS, FAILURE = "findings.json", "failure.json"
Status = Literal["unfinished", "finished", "stopped", "failed"]


class TrialRun(Run):
    keeps_model = False

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def status(self) -> Status:
        if self.finished:
            return "stopped" if self.result()["stopped_early"] else "finished"
        return "failed" if self.failure else "unfinished"

    @property
    def failure(self) -> dict[str, Any] | None:
        return self.json(FAILURE) if (self.folder / FAILURE).exists() and not self.finished else None

    @property
    def diverged(self) -> bool:
        return bool((failure := self.failure) and failure["diverged"])

    @property
    def settled(self) -> bool:
        """Whether running it again would change nothing. A crash, unlike a divergence, may not recur."""
        return self.finished or self.diverged

    def fail(self, error: TrainingError) -> None:
        (self.folder / FAILURE).write_json({"error": str(error), "diverged": isinstance(error, DivergedError)})

    def forget_failure(self) -> None:
        (self.folder / FAILURE).remove()


class Study(Stored):
    @property
    def started(self) -> bool:
        return (self.folder / STUDY_RECORD).exists()

    @property
    def finished(self) -> bool:
        return (self.folder / FINDINGS).exists() and self.findings()["complete"]

    def begin(self, verb: str, keys: Keys, **facts: Any) -> None:
        """Claim the folder, or reopen it for more trials."""
        (self.folder / FINDINGS).remove()
        record = self.record() if self.started else new_record() | {"verb": verb} | facts
        (self.folder / STUDY_RECORD).write_json(without_credentials(record | {"keys": keys}))

    def record(self) -> dict[str, Any]:
        return self.versioned(STUDY_RECORD)

    def findings(self) -> dict[str, Any]:
        return self.json(FINDINGS)

    def conclude(self, findings: dict[str, Any]) -> None:
        (self.folder / FINDINGS).write_json(findings)

    def trial(self, name: int | str) -> TrialRun:
        return TrialRun(self.folder / "trials" / f"{int(name):04d}")

    def trials(self) -> list[TrialRun]:
        """Those that have begun."""
        numbers = sorted(int(name) for name in (self.folder / "trials").names() if name.isdecimal())
        return [trial for trial in map(self.trial, numbers) if trial.started]

    @property
    def winner(self) -> Run:
        return Run(self.folder)

    def promote_best(self, trial: TrialRun) -> None:
        """Set the winner's run to go on from where this trial ended. Without its checkpoint, the run trains anew."""
        winner = self.winner
        if winner.started and winner.record()["trial"]["name"] == trial.name:
            return
        for name in RESULT, RECORD, *(name for name in FILES if name != LOG):  # the marks of a whole run go first
            (self.folder / name).remove()
        winner.checkpoints.remove_all()
        (self.folder / PIPELINE_FILES).remove_all()
        saved = checkpoints.names_in(trial.checkpoints)
        if saved and trial.status == "finished":
            (self.folder / SNAPSHOTS).write((trial.folder / SNAPSHOTS).read())
            (winner.checkpoints / saved[-1]).write((trial.checkpoints / saved[-1]).read())
