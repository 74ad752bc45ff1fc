"""The driver's end of a run's channel. It stores what the main worker sends, so workers write only checkpoints."""

import math
import threading
import time
from contextlib import suppress

from ical_ray.errors import DiskFullError, ReadError, StorageError
from ical_ray.runs.channel import Channel, Files
from ical_ray.runs.folder import Run
from ical_ray.runs.progress import Progress
from ical_ray.tasks.records import EpochRecord

SECONDS_BETWEEN_WRITES = 2.0  # GCS allows a name one write a second
ATTEMPTS_TO_FINISH = 3


class Receiver:
    """One thread may `poll` while another calls `close`. As a context manager, it closes at the block's end."""

    def __init__(self, run: Run, channel: Channel) -> None:
        self.run = run
        self.channel = channel
        self.progress: Progress | None = None
        self.stored_history: list[EpochRecord] = []
        self._stored_at = -math.inf
        self._is_closed = False
        self._lock = threading.Lock()

    def __enter__(self) -> "Receiver":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def poll(self) -> Progress | None:
        """Return the worker's last report, and now and then store its history."""
        with self._lock:
            if not self._is_closed:
                self.progress = self.channel.progress()
                if time.monotonic() - self._stored_at >= SECONDS_BETWEEN_WRITES:
                    self._store_history()
            return self.progress

    def close(self) -> None:
        """Finish the run if the worker has delivered its result. Otherwise store the epochs that it has reported."""
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
            self.progress = self.channel.progress()
            files = self.channel.close()
            if files:
                self._finish(files)
                return
            with suppress(ReadError):
                if not self.run.finished:  # by a command that took the name while this one stood still
                    self._store_history()

    def _finish(self, files: Files) -> None:
        """The files are nowhere else, so a fault of the storage that may pass is waited out."""
        for attempt in range(1, ATTEMPTS_TO_FINISH + 1):
            try:
                self.run.finish(files)
                return
            except (StorageError, ReadError) as error:
                if isinstance(error, DiskFullError) or attempt == ATTEMPTS_TO_FINISH:
                    raise
                time.sleep(SECONDS_BETWEEN_WRITES)

    def _store_history(self) -> None:
        history = self.progress.history if self.progress else []
        if history and history != self.stored_history:
            with suppress(StorageError):  # a checkpoint holds it too, and will tell of storage that fails
                self.run.write_history(history)
                self.stored_history = history
            self._stored_at = time.monotonic()
