"""How far a run has come, as its main worker reports it to the driver."""

from dataclasses import dataclass

from ical_ray.tasks.records import EpochRecord


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int
    epochs: int
    history: list[EpochRecord]  # of the finished epochs
    seconds_left: float | None
    warning: str | None  # about how the model learns
    notices: list[str]  # about how the workers started
    attempt: str  # another whenever the workers start
    first_step: int  # of that attempt

    @property
    def latest(self) -> EpochRecord | None:
        return self.history[-1] if self.history else None
