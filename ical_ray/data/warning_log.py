"""Turns what the readers log into a list of warnings, and logs each warning of such a list once."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ical_ray.credentials import scrub

_announced: ContextVar[set[str]] = ContextVar("announced")
log = logging.getLogger("ical_ray")


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            log.handle(record)
            return
        # A file's name may not be valid Unicode, and then could not be stored.
        warning = scrub(record.getMessage()).encode(errors="backslashreplace").decode()
        if warning not in self.warnings:
            self.warnings.append(warning)


@contextmanager
def readers_warnings() -> Iterator[list[str]]:
    """Collect the warnings that readers log, in place of showing them.

    If the block fails they are shown after all, since one of them may be the cause.
    """
    collector = _Collector()
    try:
        with _diverted("ical_ray.data", collector), _diverted("ical_ray.io", collector):
            yield collector.warnings
    except Exception:
        announce(collector.warnings)
        raise


@contextmanager
def _diverted(name: str, handler: logging.Handler) -> Iterator[None]:
    """Send a logger's records to `handler` alone, for the length of the block."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(min(logger.getEffectiveLevel(), logging.WARNING))  # a quiet log does not shorten the list
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.propagate = True
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def announcing_once() -> Iterator[None]:
    """Within the block, `announce` skips the warnings that it has logged before."""
    token = _announced.set(set())
    try:
        yield
    finally:
        _announced.reset(token)


def announce(warnings: Iterable[str]) -> None:
    """Log these warnings."""
    announced = _announced.get(set())
    for warning in warnings:
        if warning not in announced:
            log.warning("%s", warning)
            announced.add(warning)


def distinct(warnings: Iterable[str]) -> list[str]:
    """Return these warnings in their order, each once."""
    return list(dict.fromkeys(warnings))
