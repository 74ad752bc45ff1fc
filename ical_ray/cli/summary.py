"""What `train` and `evaluate` found, for a person."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from ical_ray.cli.display import plain


def print_summary(result: dict[str, Any]) -> None:
    console, metrics = Console(), result["metrics"]

    def line(label: str, value: str, style: str = "") -> None:
        console.print(plain(f"{label:<21}{value}", style), soft_wrap=True)

    console.print()
    line("Test accuracy", f"{metrics['test_accuracy']:.2%} of {metrics['test_rows']:,} rows", "bold")
    if "best_epoch" in result:
        chosen = f"at epoch {result['best_epoch']} of {result['epochs']}, which was kept"
        line("Validation accuracy", f"{metrics['val_accuracy']:.2%} of {metrics['val_rows']:,} rows, {chosen}")
    line("Smallest angle", f"{metrics['min_angle_degrees']:.1f}° between two class vectors")
    console.print()
    console.print(_confused(result["confused"]) if result["confused"] else "No test row was misclassified.")
    console.print()
    for warning in result.get("warnings", []):
        console.print(plain(f"Warning: {warning}\n", "yellow"), soft_wrap=True)
    line("Run folder", result["run_dir"])
    if result.get("run_id"):
        line("MLflow", f"run {result['run_id']} in {result['tracking_uri']}")


def _confused(pairs: list[dict[str, Any]]) -> Table:
    columns = (
        Column("Most confused", overflow="fold"),
        Column("Errors", justify="right"),
        Column("Angle", justify="right"),
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for pair in pairs:
        table.add_row(plain(" ↔ ".join(pair["classes"])), f"{pair['errors']:,}", f"{pair['angle_degrees']:.1f}°")
    return table
