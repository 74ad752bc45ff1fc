"""Follows a run from the driver while Ray Train has the main thread."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ical_ray.runs.folder import Run
from ical_ray.runs.progress import Progress
from ical_ray.tracking.mirror import Mirror

SECONDS_BETWEEN_LOOKS = 0.25
SECONDS_BETWEEN_SYNCS = 5.0
log = logging.getLogger(__name__)


@contextmanager
def watching(run: Run, mirror: Mirror, show: Callable[[Progress], None]) -> Iterator[None]:
    """Show progress, and mirror the run into MLflow. Each has a thread, so that a slow tracker holds up nothing."""
    done = threading.Event()

    def follow() -> None:
        shown, last_look, warned = Progress.read(run), False, False
        while not last_look:
            last_look = done.wait(SECONDS_BETWEEN_LOOKS)
            if (progress := Progress.read(run)) and progress != shown:
                show(shown := progress)
                if progress.warning and not warned:
                    log.warning(progress.warning)
                    warned = True

    def track() -> None:
        mirror.sync("RUNNING")
        sent = None
        while not done.wait(SECONDS_BETWEEN_SYNCS):
            if (progress := Progress.read(run)) and progress.latest != sent:
                sent = progress.latest
                mirror.sync("RUNNING")

    threads = [threading.Thread(target=job, daemon=True) for job in (follow, track)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
