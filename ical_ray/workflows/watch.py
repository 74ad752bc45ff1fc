"""What the driver does around Ray's work: it keeps the log, shows progress, and tells MLflow."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ical_ray.environment import cache_dir
from ical_ray.errors import JobError, TrainingError
from ical_ray.runs.folder import Run
from ical_ray.runs.stored import LOG
from ical_ray.runs.study import Study
from ical_ray.tracking.tracker import Tracker

SECONDS_BETWEEN_LOOKS = 0.25
SECONDS_BETWEEN_SYNCS = 5.0
log = logging.getLogger(__name__)


@contextmanager
def on_ray(owner: Run | Study) -> Iterator[bool]:
    """Connected, with Ray's output in the owner's folder. Gives whether that Ray is embedded."""
    from ical_ray.cluster.connect import connected, is_embedded  # a job that is refused need not wait for Ray's import

    embedded = is_embedded()
    log.info("Starting an embedded Ray" if embedded else "Joining the Ray cluster")
    with _log_file(owner) as log_file, connected(log_file):
        yield embedded


@contextmanager
def _log_file(owner: Run | Study) -> Iterator[Path]:
    """In the folder, by way of this machine's cache if the folder is remote."""
    path = (owner.folder.local or cache_dir() / "logs" / owner.folder.path().rpartition("/")[2]) / LOG
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    except OSError as error:
        raise JobError(f"storage: cannot write to {path.parent}: {error.strerror}. Choose another folder.") from None
    try:
        yield path
    except JobError:
        if not owner.started:  # a refused job leaves nothing behind
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()
        raise
    except TrainingError as error:
        raise type(error)(f"{error}\nRay's output is in {path}") from error.__cause__
    finally:
        if owner.folder.local is None and owner.started:
            owner.folder.write(LOG, path.read_bytes())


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
            if news != sent:
                sent = news
                tracker.sync("RUNNING")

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
