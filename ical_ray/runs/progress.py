"""How far a run or a study has come. The main worker writes a run's, and the driver reads it."""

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


@dataclass(frozen=True)
class StudyProgress:
    ended: int
    trials: int
    share: float  # of all the work, with that of the running trials
    seconds_left: float | None


class Pace:
    """How long a study's trials take, without the pauses in which another arm's data is prepared."""

    def __init__(self) -> None:
        self._seconds = self._work = 0.0
        self._last: tuple[float, float] | None = None

    def note(self, now: float, work: float, paused: bool) -> None:
        """`work` is in trials. The first call only starts the clock."""
        then, before = self._last or (now, work)
        if not paused:
            self._seconds += now - then
            self._work += work - before
        self._last = now, work

    def seconds_for(self, work: float) -> float | None:
        return self._seconds / self._work * work if self._work > 0 else None
