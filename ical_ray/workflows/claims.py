"""Before anything is written under a name: a place that will last, and no other command at work there."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

from ical_ray.config.defaults import storage_of
from ical_ray.config.keys import Keys
from ical_ray.environment import check_lasts, location_in
from ical_ray.errors import DiskFullError, JobError, StorageError
from ical_ray.io.lease import leased
from ical_ray.io.paths import cause_of, locate
from ical_ray.runs.folder import Run
from ical_ray.studies.folder import Study
from ical_ray.tracking.uri import local_path


@contextmanager
def claimed(given: Keys) -> Iterator[Callable[[str], None]]:
    """Hold the job's name until the block ends. A job without one passes its fresh name to the function given."""
    storage = locate(storage_of(given))
    check_lasts("storage", storage.path)
    tracker = given.get("tracking.uri") or location_in("MLFLOW_TRACKING_URI")
    tracker_path = local_path(tracker) if tracker else None
    if tracker_path:
        check_lasts("tracking.uri", tracker_path)
    with ExitStack() as stack:

        def claim(name: str) -> None:
            try:
                stack.enter_context(leased(storage, name))
            except StorageError as error:
                if Study(storage / name).finished or Run(storage / name).finished:
                    return  # its result can be printed from storage that is read-only
                if isinstance(error, DiskFullError):
                    raise
                cause = cause_of(cast(OSError, error.__cause__))
                raise JobError(f"storage: cannot write to {storage}: {cause}. Choose another place.") from None

        if given.get("name"):
            claim(given["name"])
        yield (lambda name: None) if given.get("name") else claim
