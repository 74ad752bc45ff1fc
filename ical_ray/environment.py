"""What ical-ray takes from the process's environment, and what it lends to it."""

import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ical_ray.credentials import remember_secrets
from ical_ray.errors import JobError

# `ray job submit` runs a job in a copy of its working directory, which other jobs share and Ray deletes.
JOB_DIRECTORY = re.compile(r"/.*/runtime_resources/working_dir_files/[^/]*")


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Expand a leading `~` or `~user`. A name such as `~draft.csv` stays, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def in_notebook() -> bool:
    """Whether this process is a Jupyter kernel. One that has not imported IPython is none."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def default_storage() -> str:
    return location_in("ICAL_STORAGE") or str(Path.home() / "ical_runs")


def location_in(variable: str) -> str | None:
    """Return the path or URI that a variable holds. Its secrets are kept out of messages from then on."""
    location = os.environ.get(variable)
    remember_secrets(location)
    return location


def cache_dir(below: str = "") -> Path:
    """Return a place in this machine's cache, which holds downloads and what cannot live on remote storage.

    A cache that is read-only still gives what it has. The rest goes to a temporary one.
    """
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ical-ray" / below
    return usual if os.access(usual, os.R_OK) or can_write(usual) else temporary_cache() / below


def temporary_cache() -> Path:
    """Return this user's folder under the temporary one, for a machine whose home folder is read-only."""
    folder = Path(tempfile.gettempdir(), f"ical-ray-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
        raise JobError(f"The cache is read-only, and {folder} is not yours. Set XDG_CACHE_HOME to a folder that is.")
    return folder


def can_write(path: Path) -> bool:
    """Whether the path can be written, or made if it is not there."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.access(place, os.F_OK))
    return os.access(nearest, os.W_OK) and (nearest == path or nearest.is_dir())


def check_lasts(key: str, path: str) -> None:
    """Refuse a path that Ray would delete at the end of the job."""
    if JOB_DIRECTORY.search(path):
        raise JobError(
            f"{key}: {path} is in this Ray job's temporary working directory, and would be lost with it. "
            "Give an absolute path outside it, or a URI."
        )


def default_variables(**defaults: str) -> AbstractContextManager[None]:
    """Set the variables that the user has not set, for the length of the block."""
    return forced_variables(**{name: value for name, value in defaults.items() if name not in os.environ})


@contextmanager
def forced_variables(**values: str) -> Iterator[None]:
    """Set these variables for the length of the block, whatever the user has set."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def forced_attribute(module: object, name: str, value: object) -> Iterator[None]:
    """Change a library's constant for the length of the block, where it offers no other way to set it."""
    before = getattr(module, name, None)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)
