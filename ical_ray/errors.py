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


class TrainingError(IcalError):
    """A well-formed job that did not reach its end."""


class DivergedError(TrainingError):
    """The loss or the scores are no longer finite."""


def at(place: str, read: Callable[..., Result], *arguments: Any) -> Result:
    """`read(*arguments)`, with the place put before any complaint."""
    try:
        return read(*arguments)
    except JobError as error:
        raise JobError(f"{place}: {error}") from None


def some(names: Sequence[str], separator: str = ", ") -> str:
    return separator.join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or all of them if none is near."""
    names = list(known)
    if near := difflib.get_close_matches(word, names, n=1):
        return f"Did you mean {near[0]}?"
    return (
        f"Choose from: {', '.join(names[:30])}{', …' * (len(names) > 30)}."
        if names
        else "There are none to choose from."
    )
