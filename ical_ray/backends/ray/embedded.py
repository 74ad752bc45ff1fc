"""A Ray of the command's own, which listens on loopback alone."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import ray

from ical_ray.backends.placement import usable_cpus
from ical_ray.backends.ray import private
from ical_ray.environment import can_write, default_variables, forced_variables
from ical_ray.errors import JobError

LABEL = "ical-embedded"
# A Unix socket's path may have 103 bytes on macOS and 107 on Linux, and Ray adds up to 68 to its temporary folder's.
MAX_TEMP_FOLDER_BYTES = 35
SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_TOKEN = secrets.token_hex(32)  # one for the process, since Ray keeps the first that it reads


@contextmanager
def embedded_settings() -> Iterator[None]:
    """Hold what an embedded Ray needs from `start_embedded` until it is shut down."""
    with ExitStack() as stack:
        # Despite its name, this is Ray's one switch for loopback on any system: it turns a node address of 127.0.0.1
        # into the routable one otherwise.
        stack.enter_context(forced_variables(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
        stack.enter_context(private.loopback_in_this_process())
        stack.enter_context(forced_variables(RAY_TMPDIR=stack.enter_context(_short_temp_folder())))
        if _has_no_place_for_a_token():
            stack.enter_context(default_variables(RAY_AUTH_TOKEN=_TOKEN))
        yield


def start_embedded() -> None:
    """Start Ray with the cores that the local backend would use, so that a run has the same threads on both."""
    ray.init(address="local", num_cpus=usable_cpus(), include_dashboard=False, labels={LABEL: "true"})


def runs_embedded() -> bool:
    """Whether this process, the driver or a worker, belongs to an embedded Ray."""
    return LABEL in ray.get_runtime_context().get_node_labels()


@contextmanager
def _short_temp_folder() -> Iterator[str]:
    """Give the temporary folder, or a short link to it. Ray's logs and spilled objects stay where the user chose."""
    folder = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()).absolute()
    if len(os.fsencode(folder)) <= MAX_TEMP_FOLDER_BYTES:
        yield str(folder)
        return
    parent = next((parent for parent in SHORT_FOLDERS if can_write(Path(parent))), None)
    if parent is None:
        raise JobError(
            f"{folder} is too long a path for Ray's sockets. "
            f"Set RAY_TMPDIR to a folder whose path has at most {MAX_TEMP_FOLDER_BYTES} characters."
        )
    with suppress(OSError):  # Ray says why, if it cannot use the folder
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="ical-", dir=parent) as scratch:
        link = Path(scratch, "tmp")
        link.symlink_to(folder)
        yield str(link)


def _has_no_place_for_a_token() -> bool:
    """Ray makes a token if it finds none, and fails unless it can store that in the home folder."""
    file = Path.home() / ".ray" / "auth_token"
    return "RAY_AUTH_TOKEN_PATH" not in os.environ and not os.access(file, os.R_OK) and not can_write(file)
