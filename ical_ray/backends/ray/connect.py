"""The connection to Ray for the length of one command."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO

from ical_ray.environment import default_variables, location_in
from ical_ray.errors import IcalError, JobError, TrainingError
from ical_ray.io.streams import LogFile, as_text

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # how soon the end of training is noticed
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one more process to start, and the loop does not ask it
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the current directory
    "RAY_COLOR_PREFIX": "0",
}


def is_embedded() -> bool:
    """Whether `connected` will start a Ray of its own."""
    import ray

    return not ray.is_initialized() and os.environ.get("RAY_ADDRESS", "local") in ("", "local")


@contextmanager
def connected(log_file: Path) -> Iterator[None]:
    """The caller's own connection if there is one, else `$RAY_ADDRESS`, else an embedded Ray.

    What Ray and the workers print meanwhile goes to `log_file`.
    """
    import ray

    from ical_ray.backends.ray.embedded import embedded_settings, start_embedded

    log_file.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stream = stack.enter_context(as_text(LogFile(log_file, "a")))
        stack.enter_context(default_variables(**SETTINGS))
        _repoint_log_handlers("ray", sys.stderr, stream)
        stack.callback(_repoint_log_handlers, "", stream, sys.stderr)  # also those that are made meanwhile
        stack.enter_context(redirect_stdout(stream))
        stack.enter_context(redirect_stderr(stream))
        if not ray.is_initialized():
            if is_embedded():
                stack.enter_context(embedded_settings())
            stack.callback(ray.shutdown)
            with native_stderr_redirected():
                if is_embedded():
                    start_embedded()
                else:
                    _join(location_in("RAY_ADDRESS"))
        yield


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """A task's failure as a message: our own error as it was raised, any other by its last line."""
    import ray

    try:
        yield
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", error), IcalError):
            raise cause from None
        raise TrainingError(f"{doing} failed: {last_line(cause)}") from error


def last_line(error: object) -> str:
    return str(error).strip().rpartition("\n")[2]


def _repoint_log_handlers(prefix: str, old: TextIO, new: TextIO) -> None:
    """A handler keeps the stream that was stderr when it was made."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        for handler in getattr(logger, "handlers", []) if name.startswith(prefix) else []:
            if vars(handler).get("stream") is old:
                handler.setStream(new)


@contextmanager
def native_stderr_redirected() -> Iterator[None]:
    """To where `sys.stderr` points. Ray's C++ core writes straight to the descriptor as it starts itself or actors."""
    saved = os.dup(2)
    with suppress(io.UnsupportedOperation):  # it is no file
        os.dup2(sys.stderr.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _join(address: str | None) -> None:
    import ray

    try:
        ray.init(address=address)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise JobError(
            f"Cannot join Ray at RAY_ADDRESS={address}: {cause}\nUnset it to use an embedded Ray."
        ) from error
