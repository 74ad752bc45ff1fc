"""What the driver does around Ray's work: it keeps the log, shows progress, and tells MLflow."""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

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
def on_ray(owner: Run | Study, tracker: Tracker) -> Iterator[bool]:
    """Connected, with Ray's output in the owner's folder. Gives whether that Ray is embedded."""
    from ical_ray.backends.ray.connect import (  # a job that is refused need not wait for Ray's import
        connected,
        is_embedded,
    )

    tracker.check()
    embedded = is_embedded()
    log.info("Starting an embedded Ray" if embedded else "Joining the Ray cluster")
    with _log_file(owner) as log_file, connected(log_file):
        yield embedded


@contextmanager
def _log_file(owner: Run | Study) -> Iterator[Path]:
    """In the folder. A remote folder is sent it at the end."""
    folder = owner.folder
    with tempfile.TemporaryDirectory(prefix="ical-") as scratch:
        path = (folder.local or Path(scratch)) / LOG
        # Also where it is there already: storage that is read-only is then refused before Ray starts.
        (locate(path.parent) / LOG).write((folder / LOG).read() if (folder / LOG).exists() else b"")
        try:
            yield path
        except JobError:
            if not owner.started:  # a refused job leaves nothing behind
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()
            raise
        except TrainingError as error:
            raise type(error)(f"{error}\nRay's output is in {folder / LOG}") from error.__cause__
        finally:
            if folder.local is None and path.exists():
                with suppress(StorageError):
                    (folder / LOG).write(path.read_bytes())


@contextmanager
def watching(tracker: Tracker, look: Callable[[], object]) -> Iterator[None]:
    """`look` shows progress, and returns a value that changes when MLflow has something to learn.

    It and the tracker each have a thread, so that a slow tracker holds up nothing.
    """
    done, news = threading.Event(), None

    def follow() -> None:
        nonlocal news
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            news = look()
        look()

    def track() -> None:
        sent = news
        tracker.sync("RUNNING")
        while not done.wait(SECONDS_BETWEEN_SYNCS):
            if news != sent or tracker.failed_at:
                sent = news
                tracker.sync("RUNNING")
            else:
                tracker.check()

    threads = [threading.Thread(target=job, daemon=True) for job in (follow, track)]
    with _recording_failure(tracker):
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            done.set()
            for thread in threads:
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
