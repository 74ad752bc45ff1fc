"""The pieces that every summary is made of. Prose is wrapped only at a terminal, so that a log can be searched."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from rich.cells import cell_len
from rich.console import Console

from ical_ray.cli.display import plain
from ical_ray.cli.layout import INDENT, Table, wrap
from ical_ray.report.formatting import counted

LABEL_WIDTH = 20
NARROWEST_VALUE = 50  # with less room beside its label, a value that does not fit there goes below it


def print_field(console: Console, label: str, value: str, style: str = "") -> None:
    """Print a label, and its value beside it."""
    opening = f"{label:<{LABEL_WIDTH}} "
    room = console.width - len(opening)
    value = plain(value).plain
    if not console.is_terminal or cell_len(value) <= room:
        text = opening + value
    elif room >= NARROWEST_VALUE:
        text = opening + f"\n{' ' * len(opening)}".join(wrap(value, room))
    else:
        text = f"\n{INDENT}".join([label, *wrap(value, console.width - len(INDENT))])
    _print(console, text, style)


def print_place(console: Console, label: str, place: str) -> None:
    """Print a label and a path, which stays on one line to be copied."""
    _print(console, f"{label:<{LABEL_WIDTH}} {place}")


def print_text(console: Console, text: str, style: str = "") -> None:
    if console.is_terminal:
        lines = []
        for line in plain(text).plain.split("\n"):
            words = line.lstrip(" ")
            margin = line.removesuffix(words)
            lines += [margin + part for part in wrap(words, console.width - len(margin))]
        text = "\n".join(lines)
    _print(console, text, style)


def print_paragraph(console: Console, text: str, style: str = "") -> None:
    console.print()
    print_text(console, text, style)


def print_command(console: Console, purpose: str, command: str) -> None:
    """Print what a command is for, and then the command, which stays on one line to be copied."""
    print_paragraph(console, purpose)
    _print(console, command)


def print_table(console: Console, table: Table) -> None:
    console.print()
    for line in table.lines(console.width):
        console.print(line, soft_wrap=True)


def recall_warnings(console: Console, warnings: list[str]) -> None:
    """Refer to the warnings that were logged to stderr, or print them again if stdout goes somewhere else."""
    if warnings and console.file is sys.stdout and _stdout_is_with_stderr():
        print_paragraph(console, f"Read this with the {counted(len(warnings), 'warning')} above.", "yellow")
    else:
        print_warnings(console, warnings)


def print_warnings(console: Console, warnings: list[str]) -> None:
    for warning in warnings:
        print_paragraph(console, f"Warning: {warning}", "yellow")


def print_places(console: Console, result: Mapping[str, Any]) -> None:
    """Print where the work can be found. Every result has a folder, and only some have the rest."""
    print_place(console, "Run folder", result["run_dir"])
    if result.get("report"):
        print_place(console, "Report", result["report"])
    if result.get("run_id"):
        print_place(console, "MLflow", f"run {result['run_id']} in {result['tracking_uri']}")
    if result.get("model_uri"):
        print_place(console, "MLflow model", result["model_uri"])
    registered = result.get("registered")
    if registered:
        by_alias = f", and models:/{registered['name']}@{registered['alias']}" if registered["alias"] else ""
        print_place(console, "Registered as", f"models:/{registered['name']}/{registered['version']}{by_alias}")


def _print(console: Console, text: str, style: str = "") -> None:
    console.print(plain(text, style), soft_wrap=True)


def _stdout_is_with_stderr() -> bool:
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except (AttributeError, OSError, ValueError):  # one of them is closed, or is no file
        return False
