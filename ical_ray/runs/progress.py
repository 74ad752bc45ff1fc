"""How far a run has come. The main worker writes it, and the driver reads it."""

from contextlib import suppress
from dataclasses import asdict, dataclass

from ical_ray.errors import ReadError, StorageError
from ical_ray.runs.folder import Run
from ical_ray.tasks.records import EpochRecord

FILE = "progress.json"


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int
    epochs: int
    latest: EpochRecord | None  # of the last finished epoch
    seconds_left: float | None
    warning: str | None  # about how the model learns
    notices: list[str]  # about how the workers started
    attempt: str  # another whenever the workers start
    first_step: int  # of that attempt

    def write(self, run: Run) -> None:
        with suppress(StorageError):  # the next checkpoint will tell
            (run.checkpoints / FILE).write_json(asdict(self))

    @classmethod
    def read(cls, run: Run) -> "Progress | None":
        try:
            return cls(**(run.checkpoints / FILE).read_json())
        except (ReadError, ValueError, TypeError):
            return None
