"""Notices and progress on stderr: a live bar at a terminal, plain lines in a log."""

import io
import logging
import os
import sys
import time
import unicodedata
from datetime import timedelta
from typing import TYPE_CHECKING, Self, TextIO

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from ical_ray.credentials import scrub
from ical_ray.io.streams import TolerantFile, as_text

if TYPE_CHECKING:
    from ical_ray.audits.folder import AuditProgress
    from ical_ray.runs.progress import Progress
    from ical_ray.studies.progress import StudyProgress
    from ical_ray.tasks.records import EpochRecord

SECONDS_BETWEEN_LINES = 30.0  # within one epoch, without a terminal


def plain(text: str, style: str = "") -> Text:
    """Return users' text with no markup interpreted, and no control character passed on to the terminal."""
    return Text("".join(_escape_control(character) for character in text), style)


def _escape_control(character: str) -> str:
    is_control = unicodedata.category(character) == "Cc" and character != "\n"
    return repr(character)[1:-1] if is_control else character


def _duplicate_stderr() -> TextIO:
    """Return a stream that still reaches the user while stderr is redirected to the run's log file."""
    try:
        return as_text(TolerantFile(os.dup(sys.stderr.fileno()), "w"), sys.stderr.encoding)
    except io.UnsupportedOperation:  # stderr is not a file
        return sys.stderr


def _time_left(seconds: float | None) -> str:
    return "" if seconds is None else f"{timedelta(seconds=round(seconds))} left"


def _describe_epoch(record: "EpochRecord") -> str:
    from ical_ray.tasks.metrics import score_in  # with NumPy, for which `--help` should not wait

    text = f"loss {record['loss']:.3f}  validation {score_in(record, 'val'):.1%}"
    if "stage" in record:
        text += f"  ({record['stage']} fine-tuning)"
    return text


class ProgressView:
    """Words progress for a bar, or else for lines. A workflow is given one of the `show` methods.

    By itself it shows nothing: a subclass says how to draw and to print.
    """

    def __init__(self, has_bar: bool) -> None:
        self.has_bar = has_bar
        # Of the last line of progress, without a bar:
        self.printed_epoch = 0
        self.printed_at = time.monotonic()

    def draw_bar(self, share: float, status: str) -> None:
        """Draw the bar in place of the last one."""

    def say(self, message: str, style: str = "") -> None:
        """Print a line."""

    def show(self, progress: "Progress") -> None:
        """Show a run's progress. Without a bar, each epoch gets a line."""
        share = progress.step / progress.steps
        epoch = progress.latest["epoch"] if progress.latest else 0
        status = f"epoch {epoch}/{progress.epochs}"
        if progress.latest:
            status += f"  {_describe_epoch(progress.latest)}"
        status += f"  {_time_left(progress.seconds_left)}"
        if self.has_bar:
            self.draw_bar(share, status)
        elif epoch != self.printed_epoch or self._is_line_due():
            self._print_line(share, status)
            self.printed_epoch = epoch

    def show_trials(self, progress: "StudyProgress") -> None:
        """Show a study's progress. Each trial's end is logged by itself, so it gets no line here."""
        count = progress.ended if progress.trials is None else f"{progress.ended}/{progress.trials}"
        status = f"{count} trials  {_time_left(progress.seconds_left)}"
        if self.has_bar:
            self.draw_bar(progress.share, status)
        elif progress.seconds_left and self._is_line_due():
            self._print_line(progress.share, status)

    def show_folds(self, progress: "AuditProgress") -> None:
        """Show an audit's progress."""
        status = f"fold {progress.fold}/{progress.folds}  {_time_left(progress.seconds_left)}"
        if self.has_bar:
            self.draw_bar(progress.share, status)
        elif self._is_line_due():
            self._print_line(progress.share, status)

    def _is_line_due(self) -> bool:
        return time.monotonic() - self.printed_at > SECONDS_BETWEEN_LINES

    def _print_line(self, share: float, status: str) -> None:
        self.say(f"{share:4.0%}  {status}")
        self.printed_at = time.monotonic()


class Display(logging.Handler, ProgressView):
    """As a context manager, it shows the package's log."""

    def __init__(self) -> None:
        logging.Handler.__init__(self)
        self.console = Console(file=_duplicate_stderr(), soft_wrap=True)
        ProgressView.__init__(self, has_bar=self.console.is_terminal)
        self.live = Live(
            Spinner("dots"), console=self.console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self.logger = logging.getLogger("ical_ray")
        self.level_before = self.logger.level

    def __enter__(self) -> Self:
        self.logger.addHandler(self)
        self.logger.setLevel(logging.INFO)
        if self.console.is_terminal:
            self.live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.live.stop()
        self.logger.removeHandler(self)
        self.logger.setLevel(self.level_before)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.say(f"Warning: {record.getMessage()}", style="yellow")
        else:
            self.say(record.getMessage())

    def say(self, message: str, style: str = "") -> None:
        self.console.print(plain(scrub(message), style))

    def draw_bar(self, share: float, status: str) -> None:
        row = Table.grid(padding=(0, 2))
        row.add_row(ProgressBar(total=1, completed=share, width=16), Text(status))
        self.live.update(row)
