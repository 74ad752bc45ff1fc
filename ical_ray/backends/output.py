"""What libraries and users' code print while a backend works. It goes to a log, since stdout is for the result."""

import io
import logging
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, TextIO, cast

from ical_ray.environment import in_notebook
from ical_ray.io.streams import LogFile

_PACKAGES_AT_WORK = ("ical_ray", "ray")
_GPU_ERROR = re.compile(r"^(?:[\w.]+: )?(?:CUDA|HIP) error: .*", re.MULTILINE)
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


class _SharedStream:
    """A notebook's stdout or stderr during a run, while other threads and cells may print too.

    What is printed from within our code or Ray's, on whichever thread, goes to the log. The rest goes to the notebook.
    """

    def __init__(self, notebook: TextIO, log: TextIO) -> None:
        self._notebook = notebook
        self._log = log

    def write(self, text: str) -> int:
        return self._stream_for(sys._getframe(1)).write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream_for(sys._getframe(1)), name)

    def _stream_for(self, caller: FrameType | None) -> TextIO:
        while caller and not self._log.closed:
            if caller.f_globals.get("__name__", "").partition(".")[0] in _PACKAGES_AT_WORK:
                return self._log
            caller = caller.f_back
        return self._notebook


def callers_streams() -> tuple[TextIO, TextIO]:
    """Return stdout and stderr as they are without our redirection."""
    return next(iter(_streams), (sys.stdout, sys.stderr))


@contextmanager
def printing_to(log_file: Path) -> Iterator[None]:
    """Append what the block prints to the file, and what Ray's loggers say."""
    log_file.parent.mkdir(parents=True, exist_ok=True)
    with _LogStream(log_file) as stream, _redirected_to(stream) as stderr:
        stand_in = sys.stderr
        _repoint_log_handlers("ray", stderr, stream)
        try:
            with _warnings_kept_on(stderr):
                yield
        finally:
            for redirected in stream, stand_in:
                _repoint_log_handlers("", redirected, stderr)  # also those that were made meanwhile


def last_line(error: object) -> str:
    """Return the line of an error's text that gives its cause: the last, but for CUDA's advice on debugging."""
    last_traceback = str(error).strip().rpartition("Traceback (most recent call last)")[2]
    of_the_gpu = _GPU_ERROR.findall(last_traceback)
    return of_the_gpu[-1] if of_the_gpu else last_traceback.rpartition("\n")[2] or type(error).__name__


@contextmanager
def _redirected_to(stream: TextIO) -> Iterator[TextIO]:
    """Point stdout and stderr at the stream, and give the process's own stderr.

    Blocks in several threads end in any order, after which `redirect_stdout` would leave a closed file in place.
    """
    with _REDIRECTING:
        if not _streams:
            _streams.append((sys.stdout, sys.stderr))
        stdout, stderr = _streams[0]
        pair = (stream, stream)
        if in_notebook():
            pair = (cast(TextIO, _SharedStream(stdout, stream)), cast(TextIO, _SharedStream(stderr, stream)))
        _streams.append(pair)
        sys.stdout, sys.stderr = _streams[-1]
    try:
        yield stderr
    finally:
        with _REDIRECTING:
            _streams.remove(pair)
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
