"""The connection to Ray for the length of one command."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ical_ray.backends.output import last_line, printing_to
from ical_ray.environment import default_variables, location_in
from ical_ray.errors import IcalError, JobError, TrainingError

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # how soon the end of training is noticed
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one more process to start, and the loop does not ask it
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the current directory
    "RAY_COLOR_PREFIX": "0",
}
_RUN_ON_THE_CLUSTER = (
    "The command must run on one of the cluster's nodes. Submit it with "
    "`ray job submit --address http://HEAD:8265 -- python -m ical_ray ...`, or run it on a node with "
    "RAY_ADDRESS=HEAD:6379. To work on this machine, set scaling.backend=local."
)


def is_embedded() -> bool:
    """Whether `connected` will start a Ray of its own."""
    import ray

    return not ray.is_initialized() and os.environ.get("RAY_ADDRESS", "local") in ("", "local")


@contextmanager
def connected(log_file: Path) -> Iterator[None]:
    """Use the caller's own connection if there is one, else `$RAY_ADDRESS`, else an embedded Ray.

    What Ray and the workers print meanwhile goes to `log_file`.
    """
    import ray

    from ical_ray.backends.ray.embedded import embedded_settings, start_embedded
    from ical_ray.backends.ray.lost_nodes import announcing_lost_nodes

    _refuse_ray_client()
    with printing_to(log_file), default_variables(**SETTINGS), ExitStack() as stack:
        if not ray.is_initialized():
            if is_embedded():
                stack.enter_context(embedded_settings())
            stack.callback(ray.shutdown)
            with native_stderr_redirected():
                if is_embedded():
                    start_embedded()
                else:
                    _join(location_in("RAY_ADDRESS"))
        stack.enter_context(announcing_lost_nodes())
        yield


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn a task's failure into a message: our own error as it was raised, any other by its last line."""
    import ray

    try:
        yield
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        if isinstance(cause, IcalError):
            raise cause from None
        raise TrainingError(f"{doing} failed: {last_line(cause)}") from error


@contextmanager
def native_stderr_redirected() -> Iterator[None]:
    """Point descriptor 2 where `sys.stderr` points. Ray's C++ core writes to it as it starts itself or actors."""
    saved = os.dup(2)
    with suppress(io.UnsupportedOperation):  # it is no file
        os.dup2(sys.stderr.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _refuse_ray_client() -> None:
    """Ray Data and Ray Train need a driver on a node, and so does the sharing of arrays through the object store."""
    import ray
    from ray.util.client import ray as client

    if client.is_connected():
        raise JobError(
            f"This process is connected through Ray Client, which ical-ray cannot use. {_RUN_ON_THE_CLUSTER}"
        )
    address = location_in("RAY_ADDRESS") or ""
    if "://" in address and not ray.is_initialized():
        raise JobError(f"Cannot join Ray at RAY_ADDRESS={address}, which is no HOST:PORT. {_RUN_ON_THE_CLUSTER}")


def _join(address: str | None) -> None:
    import ray

    try:
        ray.init(address=address)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise JobError(
            f"Cannot join Ray at RAY_ADDRESS={address}: {cause}\nUnset it to use an embedded Ray."
        ) from error
