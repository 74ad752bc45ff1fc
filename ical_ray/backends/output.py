"""What libraries and users' code print while a backend works. It goes to a log, since stdout is for the result."""

import io
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from ical_ray.io.streams import LogFile

_REDIRECTING = threading.Lock()
# While output is redirected: the process's own stdout and stderr, and then a pair for each block that is still running.
_streams: list[tuple[TextIO, TextIO]] = []


class _LogStream(io.TextIOWrapper):
    """A log that passes texts on to stderr once it is closed.

    Ray's thread for the workers' output may still hold it then. An error would end that thread for good.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(LogFile(path, "a"), "utf-8", "backslashreplace", write_through=True)

    def write(self, text: str) -> int:
        try:
            return super().write(text)
        except ValueError:
            return sys.stderr.write(text)

    def flush(self) -> None:
        with suppress(ValueError):
            super().flush()


@contextmanager
def printing_to(log_file: Path) -> Iterator[None]:
    """Append what the block prints to the file, and what Ray's loggers say."""
    log_file.parent.mkdir(parents=True, exist_ok=True)
    with _LogStream(log_file) as stream, _redirected_to(stream) as stderr:
        _repoint_log_handlers("ray", stderr, stream)
        try:
            with _warnings_kept_on(stderr):
                yield
        finally:
            _repoint_log_handlers("", stream, stderr)  # also those that were made meanwhile


def last_line(error: object) -> str:
    """Return the end of an error's text, which for a traceback is its cause."""
    return str(error).strip().rpartition("\n")[2] or type(error).__name__


@contextmanager
def _redirected_to(stream: TextIO) -> Iterator[TextIO]:
    """Point stdout and stderr at the stream, and give the process's own stderr.

    Blocks in several threads end in any order, after which `redirect_stdout` would leave a closed file in place.
    """
    with _REDIRECTING:
        if not _streams:
            _streams.append((sys.stdout, sys.stderr))
        _, stderr = _streams[0]
        _streams.append((stream, stream))
        sys.stdout, sys.stderr = _streams[-1]
    try:
        yield stderr
    finally:
        with _REDIRECTING:
            _streams.remove((stream, stream))
            sys.stdout, sys.stderr = _streams[-1]
            if len(_streams) == 1:
                _streams.clear()


@contextmanager
def _warnings_kept_on(stderr: TextIO) -> Iterator[None]:
    """Where nobody has set logging up, Python shows warnings on `sys.stderr`. Ours must not follow it into the log."""
    logger = logging.getLogger("ical_ray")
    handler = logging.StreamHandler(stderr)
    handler.setLevel(logging.WARNING)
    if not logger.hasHandlers():
        logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _repoint_log_handlers(prefix: str, old: TextIO, new: TextIO) -> None:
    """A handler keeps the stream that was stderr when it was made."""
    loggers = [logger for name, logger in list(logging.root.manager.loggerDict.items()) if name.startswith(prefix)]
    for logger in loggers:
        for handler in getattr(logger, "handlers", []):
            if vars(handler).get("stream") is old:
                handler.setStream(new)
