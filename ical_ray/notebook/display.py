"""A call's notices as a cell's output, and its progress as a bar that is redrawn in place."""

import html
import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ical_ray.backends.output import callers_streams
from ical_ray.cli.display import ProgressView, plain
from ical_ray.credentials import scrub

BAR_CHARACTERS = 20
_LOGGER = logging.getLogger("ical_ray")


class Bar(ProgressView):
    """It appears with the first progress, and stays as the record of how far the work got."""

    def __init__(self) -> None:
        super().__init__(has_bar=True)
        self._handle: Any = None
        self._share = 0.0

    def finish(self) -> None:
        """Fill the bar, since work may end between two reports of its progress."""
        if self._handle and self._share < 1:
            self.draw_bar(1, "done")

    def draw_bar(self, share: float, status: str) -> None:
        from IPython.display import display

        self._share = share
        filled = round(share * BAR_CHARACTERS)
        status = f"{share:.0%}  {status}".strip()
        forms = {
            "text/plain": f"{'█' * filled}{'░' * (BAR_CHARACTERS - filled)} {status}",
            "text/html": f'<pre><progress value="{share:.3f}"></progress> {html.escape(status)}</pre>',
        }
        if self._handle:
            self._handle.update(forms, raw=True)
        else:
            self._handle = display(forms, raw=True, display_id=True)


class _Notices(logging.Handler):
    """One for all calls, so that a notice shows once while several threads are at work."""

    def __init__(self) -> None:
        super().__init__()
        self.calls = 0
        self.has_set_level = False
        self.counting = threading.Lock()

    def begin(self, level: int) -> None:
        with self.counting:
            self.calls += 1
            _LOGGER.addHandler(self)
            if not _LOGGER.level:  # one that the user has set stays
                _LOGGER.setLevel(level)
                self.has_set_level = True

    def end(self) -> None:
        with self.counting:
            self.calls -= 1
            if self.calls:
                return
            _LOGGER.removeHandler(self)
            if self.has_set_level:
                _LOGGER.setLevel(logging.NOTSET)
                self.has_set_level = False

    def emit(self, record: logging.LogRecord) -> None:
        stdout, stderr = callers_streams()
        if _is_shown_by_the_users_handler(record, (stdout, stderr, sys.stdout, sys.stderr)):
            return
        message = plain(scrub(record.getMessage())).plain
        if record.levelno >= logging.WARNING:
            print(f"Warning: {message}", file=stderr, flush=True)
        else:
            print(message, file=stdout, flush=True)


_NOTICES = _Notices()


@contextmanager
def showing(level: int) -> Iterator[Bar]:
    """Give a bar, and print the package's log from this level up, unless the user has set its logger to another."""
    warnings.filterwarnings("ignore", "IProgress not found")  # tqdm's, as MLflow imports it. Our bar needs no widgets.
    bar = Bar()
    _NOTICES.begin(level)
    try:
        yield bar
        bar.finish()
    finally:
        _NOTICES.end()


def _is_shown_by_the_users_handler(record: logging.LogRecord, streams: tuple[object, ...]) -> bool:
    """Whether logging has been set up to print the record in the notebook, as `basicConfig` does."""
    handlers = [*_LOGGER.handlers, *(logging.root.handlers if _LOGGER.propagate else [])]
    return any(getattr(handler, "stream", None) in streams and handler.level <= record.levelno for handler in handlers)
