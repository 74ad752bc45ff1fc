"""What an audit found, for a person."""

import shlex

from rich.console import Console

from ical_ray.audits.records import AuditResult, Merge, Suspect
from ical_ray.cli.printing import print_command, print_field, print_paragraph, print_places, print_text, recall_warnings
from ical_ray.report.of_audit import change_of, short_id

MOST_SUSPECTS = 10
MOST_MERGES = 10
TEXT_CHARACTERS = 110


def print_audit(result: AuditResult, console: Console | None = None) -> None:
    """Each item gets lines of its own: in a table's narrow columns, long names would be broken."""
    console = console or Console()
    print_paragraph(console, result["finding"], "bold")
    suspects = result["suspects"]
    if suspects:
        part = f"The likeliest {MOST_SUSPECTS} of {len(suspects):,}" if len(suspects) > MOST_SUSPECTS else "The"
        print_paragraph(console, f"{part} suspects, with the chance that the label is wrong:")
    for suspect in suspects[:MOST_SUSPECTS]:
        _print_suspect(console, suspect)

    merges = result["merges"]
    if merges:
        print_paragraph(console, "Classes that cannot be told apart (an AUROC of 0.5 is chance):")
        for merge in merges[:MOST_MERGES]:
            print_text(console, _describe_merge(merge))
        if len(merges) > MOST_MERGES:
            print_text(console, f"  The report has the other {len(merges) - MOST_MERGES:,}.")
        print_command(console, "To merge them, add to `ical train`:", result["label_map_argument"] or "")
    recall_warnings(console, result["warnings"])

    console.print()
    print_field(console, "Rows judged", f"{result['rows'] - result['unjudged_rows']:,} of {result['rows']:,}")
    if result["output"]:
        print_field(console, "Suspects", f"{len(suspects):,} in {result['output']}")
    elif len(suspects) > MOST_SUSPECTS:
        print_field(console, "All suspects", f"add {shlex.quote('name=' + result['name'])} --output FILE.csv")
    print_places(console, result)


def _print_suspect(console: Console, suspect: Suspect) -> None:
    lost, gained = change_of(suspect)
    change = f"{lost} → {gained}"
    if not (lost and gained):
        change = f"remove {lost}" if lost else f"add {gained}"
    print_text(console, f"  {min(suspect['score'], 0.99):.0%}  {short_id(suspect)}: {change}")
    text = " ".join(suspect.get("text", "")[: 10 * TEXT_CHARACTERS].split())
    if text:
        ending = "…" if len(text) > TEXT_CHARACTERS else ""
        print_text(console, f"       {text[:TEXT_CHARACTERS]}{ending}", "dim")


def _describe_merge(merge: Merge) -> str:
    larger, smaller = (f"{name} ({rows:,} rows)" for name, rows in zip(merge["classes"], merge["rows"], strict=True))
    return f"  {merge['auroc']:.2f}  {larger} ↔ {smaller}"
