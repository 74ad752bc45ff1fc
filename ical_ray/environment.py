"""What ical-ray takes from the process's environment, and what it lends to it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ical_ray.errors import JobError

# `ray job submit` runs a job in a copy of its working directory, which other jobs share and Ray deletes.
JOB_DIRECTORY = re.compile(r"/.*/runtime_resources/working_dir_files/[^/]*")


def default_storage() -> str:
    return os.environ.get("ICAL_STORAGE") or str(Path.home() / "ical_runs")


def cache_dir() -> Path:
    """This machine's folder for downloads, and for what cannot live on remote storage."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ical-ray"


def check_lasts(key: str, path: str) -> None:
    if JOB_DIRECTORY.search(path):
        raise JobError(
            f"{key}: {path} is in this Ray job's temporary working directory, and would be lost with it. "
            "Give an absolute path outside it, or a URI."
        )


@contextmanager
def default_variables(**defaults: str) -> Iterator[None]:
    """Set the variables that the user has not set, for the length of the block."""
    lent = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(lent)
    try:
        yield
    finally:
        for name in lent:
            os.environ.pop(name, None)
