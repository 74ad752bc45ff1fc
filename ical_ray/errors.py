"""The failures that reach a user as a message rather than a traceback."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from ical_ray.credentials import scrub

Result = TypeVar("Result")


class IcalError(Exception):
    """Base of every failure that ical-ray explains itself."""

    def __init__(self, message: str) -> None:
        super().__init__(scrub(message))


class JobError(IcalError):
    """A mistake in the job or its data. The message names the file, row or key, and the remedy."""


class ReadError(JobError):
    """A file or folder could not be read."""


class MissingFileError(ReadError):
    """There is no such file."""


class TrainingError(IcalError):
    """A well-formed job that did not reach its end."""


class PermanentError(TrainingError):
    """A failure that a restart would repeat, so no backend tries one."""


class DivergedError(PermanentError):
    """The loss or the scores are no longer finite."""


class GpuMemoryError(PermanentError):
    """A GPU's memory ran out. Unlike the others, it may strike one worker alone."""


class StorageError(TrainingError):
    """A file could not be written."""


class DiskFullError(StorageError, PermanentError):
    """The disk is full. Unlike a fault of the network, a restart will not mend this."""


def at(place: str, read: Callable[..., Result], *arguments: Any) -> Result:
    """Call `read(*arguments)`, and put `place` before the message of any `JobError`."""
    try:
        return read(*arguments)
    except JobError as error:
        raise JobError(f"{place}: {error}") from None


def some(names: Sequence[str], separator: str = ", ", total: int = 0) -> str:
    """Join the first three names, and count the rest. `total` counts them all, if only the first three are given."""
    listed = separator.join(names[:3])
    more = (total or len(names)) - 3
    return f"{listed} and {more:,} more" if more > 0 else listed


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of the known names, or lists them if none is near."""
    names = list(known)
    if not names:
        return "There are none to choose from."
    near = difflib.get_close_matches(word, names, n=1)
    if near:
        return f"Did you mean {near[0]}?"
    listed = ", ".join(names[:30])
    if len(names) > 30:
        listed += ", …"
    return f"Choose from: {listed}."
