"""The summary of `export`."""

import shlex
from pathlib import Path

from rich.console import Console

from ical_ray.cli.abstention import describe_threshold
from ical_ray.cli.printing import print_command, print_field, print_place, recall_warnings
from ical_ray.exports.records import ExportResult, Int8Cost
from ical_ray.report.formatting import counted, paired_points, percent
from ical_ray.runs.records import Abstention
from ical_ray.tasks.metrics import metric_in


def print_export(result: ExportResult, console: Console | None = None) -> None:
    console = console or Console()
    console.print()
    print_place(console, "Folder", result["folder"])
    print_field(console, "Size", f"{result['bytes'] / 1e6:,.1f} MB, in {'int8' if result['int8'] else 'float32'}")
    print_field(console, "Needs", ", ".join(result["requirements"]))
    checked = f"on {counted(result['checked_inputs'], 'made-up input')}"
    difference = f"probabilities differ from the run's by at most {result['largest_difference']:.1g}"
    print_field(console, "Checked", f"{checked}, where its {difference}")
    rule = result["abstention"]
    if rule and rule["threshold"] is not None:
        print_field(console, "Abstention", describe_threshold(rule["threshold"], rule["precision"]))
    if result["int8_cost"]:
        _print_cost(console, result["int8_cost"])
    elif result["int8"]:
        print_field(console, "Cost of int8", "not measured")
    recall_warnings(console, result["warnings"])
    requirements = shlex.quote(str(Path(result["folder"], "requirements.txt")))
    purpose = "Its classifier.py has load(folder).predict(inputs). Where it is to run:"
    print_command(console, purpose, f"pip install -r {requirements}")


def _print_cost(console: Console, cost: Int8Cost) -> None:
    scores = f"{metric_in(cost).label} {percent(cost['score'])} against float32's {percent(cost['float32_score'])}"
    print_field(console, "int8", f"{scores}, on {counted(cost['rows'], 'held-out row')}")
    difference, interval = paired_points(cost["difference"], cost["interval"])
    noise = f" (95% interval {interval})" if interval else ", in a single group"
    changed = f"{counted(cost['changed_rows'], 'prediction')} changed"
    print_field(console, "Cost of int8", f"{difference} points{noise}; {changed}")
    if cost["abstention"] and cost["float32_abstention"] and cost["abstention"]["threshold"] is not None:
        print_field(console, "Accepted, int8", _accepted(cost["abstention"]))
        print_field(console, "Accepted, float32", _accepted(cost["float32_abstention"]))
        print_field(console, "Promise", "made for float32, whose threshold int8 keeps; for int8 it is only measured")


def _accepted(abstention: Abstention) -> str:
    share = f"{percent(abstention['accepted_share'])} of those rows"
    right = abstention["accepted_precision"]
    return share if right is None else f"{share}, and {percent(right)} of them are right"
