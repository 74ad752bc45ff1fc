"""What the driver does around a backend's work: it keeps the log, shows progress, and tells MLflow."""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ical_ray.backends.base import Backend
from ical_ray.errors import JobError, StorageError, TrainingError
from ical_ray.io.paths import locate
from ical_ray.runs.folder import Run
from ical_ray.runs.stored import LOG
from ical_ray.studies.folder import Study
from ical_ray.tracking.tracker import Tracker

SECONDS_BETWEEN_LOOKS = 0.25
SECONDS_BETWEEN_SYNCS = 3.0
log = logging.getLogger(__name__)


@contextmanager
def running(backend: Backend, owner: Run | Study, tracker: Tracker) -> Iterator[None]:
    """Start the backend, with its output in the owner's folder."""
    tracker.check()
    with _log_file(owner) as log_file, backend.running(log_file):
        yield


@contextmanager
def _log_file(owner: Run | Study) -> Iterator[Path]:
    """Give the path of the folder's log. A folder in a bucket is sent it at the end."""
    stored = owner.folder / LOG
    with tempfile.TemporaryDirectory(prefix="ical-") as scratch:
        path = stored.local or Path(scratch, LOG)
        # Also where it is there already: storage that is read-only is then refused before any work starts.
        locate(path).write(stored.read() if stored.exists() else b"")
        try:
            yield path
        except JobError:
            if not owner.started:  # a refused job leaves nothing behind
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()
            raise
        except TrainingError as error:
            raise type(error)(f"{error}\nThe log is in {stored}") from error.__cause__
        finally:
            if stored.local is None and path.exists():
                with suppress(StorageError):
                    stored.write(path.read_bytes())


@contextmanager
def watching(tracker: Tracker, look: Callable[[], object]) -> Iterator[None]:
    """Follow the work in the block. `look` shows progress, and returns a value that changes when MLflow has news.

    It and the tracker each have a thread, so that a slow tracker holds up nothing.
    """
    done = threading.Event()
    news = None

    def follow() -> None:
        nonlocal news
        news = look()

    def track() -> None:
        # The first sync waits too. It imports MLflow, which would slow a local run that is over by then.
        sent = object()
        while not done.wait(SECONDS_BETWEEN_SYNCS):
            if news != sent or tracker.failed_at:
                sent = news
                tracker.sync("RUNNING")
            else:
                tracker.check()

    with _recording_failure(tracker), _in_a_thread(track, until=done), following(follow):
        yield


@contextmanager
def following(look: Callable[[], object]) -> Iterator[None]:
    """Call `look` from another thread while the block runs, and once more at its end."""
    done = threading.Event()

    def keep_looking() -> None:
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            look()
        look()

    with _in_a_thread(keep_looking, until=done):
        yield


@contextmanager
def _in_a_thread(work: Callable[[], None], until: threading.Event) -> Iterator[None]:
    """Run `work` beside the block. At the block's end, set `until` and wait for it."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        until.set()
        thread.join()


@contextmanager
def _recording_failure(tracker: Tracker) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        tracker.sync("KILLED")
        log.warning("Interrupted. To resume, repeat the command with name=%s", tracker.keys["name"])
        raise
    except Exception:
        tracker.sync("FAILED")
        raise
