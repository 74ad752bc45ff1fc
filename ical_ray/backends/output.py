"""What libraries and users' code print while a backend works. It goes to a log, since stdout is for the result."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TextIO

from ical_ray.io.streams import LogFile, as_text


@contextmanager
def printing_to(log_file: Path) -> Iterator[None]:
    """Append what the block prints to the file, and what Ray's loggers say."""
    log_file.parent.mkdir(parents=True, exist_ok=True)
    stderr = sys.stderr
    with as_text(LogFile(log_file, "a")) as stream:
        _repoint_log_handlers("ray", stderr, stream)
        try:
            with _warnings_kept_on(stderr), redirect_stdout(stream), redirect_stderr(stream):
                yield
        finally:
            _repoint_log_handlers("", stream, stderr)  # also those that were made meanwhile


def last_line(error: object) -> str:
    """Return the end of an error's text, which for a traceback is its cause."""
    return str(error).strip().rpartition("\n")[2] or type(error).__name__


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
