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
    from ical_ray.runs.progress import Progress, StudyProgress

SECONDS_BETWEEN_LINES = 30.0  # within one epoch, without a terminal


def plain(text: str, style: str = "") -> Text:
    """Users' text, with no markup interpreted and no control character passed on to the terminal."""
    return Text("".join(c if c == "\n" or unicodedata.category(c) != "Cc" else repr(c)[1:-1] for c in text), style)


def _own_stderr() -> TextIO:
    """A stream that stays on stderr while that is turned to Ray's log file."""
    try:
        return as_text(TolerantFile(os.dup(sys.stderr.fileno()), "w"), sys.stderr.encoding)
    except io.UnsupportedOperation:  # stderr is not a file
        return sys.stderr


def _time_left(seconds: float | None) -> str:
    return "" if seconds is None else f"{timedelta(seconds=round(seconds))} left"


class Display(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.console = Console(file=_own_stderr(), soft_wrap=True)
        self.live = Live(
            Spinner("dots"), console=self.console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self.logger = logging.getLogger("ical_ray")
        self.level_before = self.logger.level
        self.epoch_said, self.said_at = 0, time.monotonic()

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
        warns = record.levelno >= logging.WARNING
        self.say(f"{'Warning: ' * warns}{record.getMessage()}", style="yellow" if warns else "")

    def say(self, message: str, style: str = "") -> None:
        self.console.print(plain(scrub(message), style))

    def show(self, progress: "Progress") -> None:
        from ical_ray.tasks.metrics import score_in  # with NumPy, for which `--help` should not wait

        latest, left = progress.latest, _time_left(progress.seconds_left)
        epoch = latest["epoch"] if latest else 0
        status = f"epoch {epoch}/{progress.epochs}"
        if latest:
            status += f"  loss {latest['loss']:.3f}  validation {score_in(latest, 'val'):.1%}"
            status += f"  ({latest['stage']} fine-tuning)" if "stage" in latest else ""
        if self.console.is_terminal:
            self._draw(progress.step / progress.steps, f"{status}  {left}")
        elif epoch != self.epoch_said or time.monotonic() - self.said_at > SECONDS_BETWEEN_LINES:
            self.say(f"{progress.step / progress.steps:4.0%}  {status}  {left}")
            self.epoch_said, self.said_at = epoch, time.monotonic()

    def show_trials(self, progress: "StudyProgress") -> None:
        """Each trial's end is a notice of its own."""
        status = f"{progress.ended}/{progress.trials} trials  {_time_left(progress.seconds_left)}"
        if self.console.is_terminal:
            self._draw(progress.share, status)
        elif progress.seconds_left and time.monotonic() - self.said_at > SECONDS_BETWEEN_LINES:
            self.say(f"{progress.share:4.0%}  {status}")
            self.said_at = time.monotonic()

    def _draw(self, share: float, status: str) -> None:
        row = Table.grid(padding=(0, 2))
        row.add_row(ProgressBar(1, share, width=16), Text(status))
        self.live.update(row)
