"""A command's stdout and stderr, either of which may be closed, full, or a pipe that nobody reads any more."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress

from ical_ray.io.streams import LogFile, TolerantFile, as_text

STDIN = 0
STDOUT = 1
STDERR = 2


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Let the command do its work whatever becomes of its output, and exit with 1 if stdout lost any of it."""
    _occupy_closed_descriptors()
    stdout = TolerantFile(STDOUT, "w", closefd=False)
    sys.stdout = as_text(stdout, getattr(sys.stdout, "encoding", "utf-8"))
    sys.stderr = as_text(LogFile(STDERR, "w", closefd=False), getattr(sys.stderr, "encoding", "utf-8"))
    try:
        yield
    except SystemExit as ending:
        if ending.code or not stdout.failure:
            raise
    if stdout.failure:
        if not isinstance(stdout.failure, BrokenPipeError):  # a reader such as `head` has all that it wants
            print(f"Error: cannot write to stdout: {stdout.failure.strerror}.", file=sys.stderr)
        raise SystemExit(1)


@contextmanager
def stdout_kept_clear() -> Iterator[None]:
    """Send to stderr what the block prints, also from C or a subprocess, since stdout is for the result alone."""
    saved = os.dup(STDOUT)
    os.dup2(STDERR, STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _flush_buffers()
        os.dup2(saved, STDOUT)
        os.close(saved)


def _flush_buffers() -> None:
    """Python's first stdout and C's would otherwise keep their text until the process ends."""
    if sys.__stdout__:
        with suppress(OSError, ValueError):
            sys.__stdout__.flush()
    ctypes.CDLL(None).fflush(None)


def _occupy_closed_descriptors() -> None:
    """Open the null device for each closed stream, or the next file opened would get its number and its output."""
    for descriptor in (STDIN, STDOUT, STDERR):
        try:
            os.fstat(descriptor)
        except OSError:
            # It gets the lowest free number. Writing to stdout must go on failing, since the result is lost.
            opened = os.open(os.devnull, os.O_WRONLY if descriptor == STDERR else os.O_RDONLY)
            os.set_inheritable(opened, True)
