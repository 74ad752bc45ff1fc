"""The summary of `evaluate --against`."""

from collections.abc import Sequence

from rich.console import Console

from ical_ray.cli.abstention import abstention_fields
from ical_ray.cli.layout import Column, Table
from ical_ray.cli.printing import print_field, print_paragraph, print_place, print_table, print_text, recall_warnings
from ical_ray.report import of_rivals
from ical_ray.report.formatting import counted, whole_percent
from ical_ray.runs.records import ClassChange, EvaluateResult
from ical_ray.tasks.metrics import metric_in

MOST_CLASSES = 5  # of each sign


def print_rivals(result: EvaluateResult, console: Console | None = None) -> None:
    console = console or Console()
    against = result["against"]
    label = metric_in(against).label
    ours = of_rivals.describe_score(against["score"], against["score_interval"])
    theirs = of_rivals.describe_score(against["other_score"], against["other_score_interval"])
    console.print()
    print_field(console, "This run", f"{label} {ours}; right alone on {counted(against['only_right_here'], 'row')}")
    print_field(console, "Against", f"{label} {theirs}; right alone on {counted(against['only_right_there'], 'row')}")
    if result["seen_rows"]:
        print_field(console, "Left out", f"{counted(result['seen_rows'], 'row')} seen in training")
    for title, text in abstention_fields(result["abstention"], against["rows"]).items():
        print_field(console, title, text)
    _print_changes(console, "Lost most", against["lost"])
    _print_changes(console, "Gained most", against["gained"])
    recall_warnings(console, result["warnings"])
    print_paragraph(console, of_rivals.finding(result), "bold")
    note = of_rivals.unknown_labels_note(result)
    if note:
        print_text(console, note)
    if against["report"]:
        console.print()
        print_place(console, "Report", against["report"])


def _print_changes(console: Console, title: str, changes: Sequence[ClassChange]) -> None:
    if not changes:
        return
    table = Table(title, [Column("Rows"), Column("F1")])
    for change in changes[:MOST_CLASSES]:
        f1 = f"{whole_percent(change['other_f1'])} → {whole_percent(change['f1'])}"
        table.add_row(change["name"], f"{change['rows']:,}", f1)
    print_table(console, table)
