"""What `ical list` found, for a person."""

import sys
from collections.abc import Callable
from datetime import datetime

from rich.console import Console

from ical_ray.cli.layout import Column, Table
from ical_ray.cli.printing import print_paragraph, print_table, print_text
from ical_ray.config.defaults import file_name_in
from ical_ray.report.formatting import counted, percent
from ical_ray.runs.records import ListedRun, ListResult

LONGEST_CELL = 24
WIDTH_FOR_ALL_COLUMNS = 130
_STYLES = {"running": "green", "unfinished": "yellow", "damaged": "red", "newer format": "red"}


def print_list(result: ListResult, console: Console | None = None) -> None:
    console = console or Console()
    if not console.is_terminal:
        console.width = sys.maxsize  # each run stays on one line, for grep
    runs = result["runs"]
    if not runs:
        print_text(console, f"There are no runs in {result['storage']}")
        return
    total = _size(sum(run["size_bytes"] or 0 for run in runs))
    print_text(console, f"{counted(len(runs), 'folder')} of {total} in {result['storage']}", "bold")
    print_table(console, _table(runs, is_wide=console.width >= WIDTH_FOR_ALL_COLUMNS))
    for run in runs:
        if run["problem"]:
            print_paragraph(console, run["problem"], "red")


def _table(runs: list[ListedRun], is_wide: bool) -> Table:
    cells: dict[str, Callable[[ListedRun], str]] = {
        "Started": _started,
        "Kind": lambda run: run["kind"] or "",
        "State": lambda run: run["state"],
        "Data": lambda run: _last_part(run["data"]),
        "Model": lambda run: _last_part(run["model"]),
        "Test score": _score,
        "Size": lambda run: _size(run["size_bytes"]),
    }
    if not is_wide:
        del cells["Started"]
    table = Table("Name", [Column(header, is_number=header == "Size") for header in cells])
    for run in runs:
        table.add_row(run["name"], *(cell(run) for cell in cells.values()), style=_STYLES.get(run["state"], ""))
    return table


def _started(run: ListedRun) -> str:
    return f"{datetime.fromisoformat(run['started']).astimezone():%Y-%m-%d %H:%M}" if run["started"] else ""


def _last_part(location: str | None) -> str:
    name = file_name_in(location or "").replace("\n", " ")
    return name if len(name) <= LONGEST_CELL else name[: LONGEST_CELL - 1] + "…"


def _score(run: ListedRun) -> str:
    return "" if run["score"] is None else f"{percent(run['score'])} {run['metric']}"


def _size(size_bytes: int | None) -> str:
    if size_bytes is None:
        return ""
    if size_bytes >= 1e9:
        return f"{size_bytes / 1e9:,.1f} GB"
    return f"{size_bytes / 1e6:.0f} MB" if size_bytes >= 1e6 else f"{size_bytes / 1e3:.0f} kB"
