"""What a command found, for a person."""

import os
import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from ical_ray.cli.display import plain
from ical_ray.report import sentences
from ical_ray.report.sentences import degrees, interval, percent, points
from ical_ray.tasks.metrics import metric_in, score_in

BEST_TRIALS, CLASSES = 10, 20
_VERDICT_STYLES = {"better": "bold green", "worse": "bold red", "failed": "red"}


def print_inspection(result: dict[str, Any]) -> None:
    console, splits, balance = Console(), result["splits"], result["balance"]
    _line(console, "Task", f"{result['task']}, {result['modality']}", "bold")
    if result["columns"]:
        _line(console, "Columns", ", ".join(f"{role}s in {name!r}" for role, name in result["columns"].items()))
    _line(console, "Rows", f"{result['rows']:,}")
    if splits:
        _line(console, "Splits", "{train:,} training, {val:,} validation and {test:,} test rows".format(**splits))
    _line(console, "Classes", f"{len(result['classes']):,}, of {balance['min']:,} to {balance['max']:,} rows each")
    for name, own in result["sizes"].items():
        _line(console, name.capitalize(), "{min:,} to {max:,}; median {median:,}, 95% within {p95:,}".format(**own))
    _line(console, "Duplicates", f"{result['duplicates']:,}")
    _line(console, "Conflicting labels", f"{result['conflicts']:,}")
    _line(
        console, "Also in training", "{val:,} validation and {test:,} test rows".format(**result["shared_with_train"])
    )
    _line(console, "Model", result["model"])
    if coverage := result["vector_coverage"]:
        _line(console, "Vector coverage", "{words:.1%} of words, {tokens:.1%} of tokens".format(**coverage))
    console.print()
    console.print(_largest_and_smallest(result["classes"], result["rows"]))
    for warning in result["warnings"]:
        _paragraph(console, f"Warning: {warning}", "yellow")


def print_run(result: dict[str, Any]) -> None:
    console = Console()
    _scores(console, result)
    _places(console, result)


def print_comparison(result: dict[str, Any]) -> None:
    console = Console()
    for arms in sentences.cells(result["arms"]):
        measure, design = sentences.measure_of(arms[0]), sentences.design_of_arm(arms[0])
        _paragraph(console, f"{arms[0]['data']}, {arms[0]['model']}: test {measure} on {design}", "bold")
        console.print()
        console.print(_arms(arms))
        if scored := [arm for arm in arms if arm.get("class_ap")]:
            _paragraph(console, ", ".join(f"{number} is {arm['name']}" for number, arm in enumerate(scored, 1)) + ":")
            console.print(_class_aps(scored))
        for note in sentences.notes(arms):
            _paragraph(console, note, "yellow")
    _warnings(console, result["warnings"])
    console.print()
    console.print(plain(result["finding"], "bold"))
    console.print()
    _places(console, result)


def print_search(result: dict[str, Any]) -> None:
    console, trials = Console(), sentences.by_score(result["trials"])
    table = _table("Trial", "Keys", ">Validation", ">Angle", "Status")
    for place, trial in enumerate(trials):
        if place < BEST_TRIALS or trial is result["trials"][0]:
            figures = percent(trial[result["metric"]]), degrees(trial["min_angle_degrees"])
            cells = trial["name"], trial["label"], *figures, sentences.trial_status(trial, result["best_trial"])
            table.add_row(*map(plain, cells), style="bold" if trial["name"] == result["best_trial"] else "")
    console.print()
    console.print(table)
    if table.row_count < len(trials):
        console.print(f"The report has the other {len(trials) - table.row_count}.", highlight=False)
    _scores(console, result)
    console.print(plain(result["finding"], "bold"))
    if result["compare_command"]:
        _paragraph(console, f"For a verdict:\n{result['compare_command']}")
    console.print()
    _places(console, result)


def _largest_and_smallest(classes: dict[str, int], rows: int) -> Table:
    table, ranked = _table("Class", ">Rows", ">Share"), sorted(classes.items(), key=lambda item: -item[1])
    for place, (name, count) in enumerate(ranked):
        if min(place, len(ranked) - 1 - place) < CLASSES // 2:
            table.add_row(plain(name), f"{count:,}", f"{count / rows:.1%}")
        elif place == CLASSES // 2:
            table.add_row(f"… {len(ranked) - CLASSES:,} more", style="dim")
    return table


def _arms(arms: list[dict[str, Any]]) -> Table:
    published = any(arm["published"] is not None for arm in arms)
    table = _table("Arm", *[">Published"] * published, ">Mean", ">Difference", ">95% interval", ">Angle", "Verdict")
    for arm in arms:
        figures = percent(arm["mean"]), points(arm["difference"]), interval(arm["interval"])
        cells = arm["name"], *[percent(arm["published"])] * published, *figures, degrees(arm["min_angle_degrees"])
        word = sentences.verdict_word(arm)
        table.add_row(*map(plain, cells), plain(word, _VERDICT_STYLES.get(word, "")))
    return table


def _class_aps(arms: list[dict[str, Any]]) -> Table:
    """Arms are numbered, since a dozen names would not fit side by side."""
    table = _table("AP, %", *(f">{number}" for number in range(1, len(arms) + 1)))
    for name in list(names := arms[0]["class_ap"])[:CLASSES]:
        aps = (arm["class_ap"][name] for arm in arms)
        table.add_row(plain(name), *("" if ap is None else f"{100 * ap:.1f}".replace("100.0", "100") for ap in aps))
    table.caption = f"The report has the other {len(names) - CLASSES:,}." if len(names) > CLASSES else None
    return table


def _scores(console: Console, result: dict[str, Any]) -> None:
    metrics = result["metrics"]
    measure, label_sets = sentences.measure_of(metrics), metric_in(metrics).name == "map"
    console.print()
    method = f" ({metrics['map_method']})" if label_sets else ""
    _line(
        console, f"Test {measure}", f"{score_in(metrics, 'test'):.2%} of {metrics['test_rows']:,} rows{method}", "bold"
    )
    if label_sets:
        _line(console, "Test F1", f"{metrics['test_micro_f1']:.2%} micro, {metrics['test_macro_f1']:.2%} macro")
    if result.get("seen_rows"):
        _line(console, "Left out", f"{sentences.counted(result['seen_rows'], 'row')} seen in training")
    if "best_epoch" in result:
        chosen = f"at epoch {result['best_epoch']} of {result['epochs']}, which was kept"
        _line(
            console,
            f"Validation {measure}",
            f"{score_in(metrics, 'val'):.2%} of {metrics['val_rows']:,} rows, {chosen}",
        )
    _line(console, "Smallest angle", f"{metrics['min_angle_degrees']:.1f}° between two class vectors")
    console.print()
    console.print(_weakest(result["classes"]) if label_sets else _confused(result["confused"]))
    if left_out := sentences.left_out(metrics):
        _paragraph(console, left_out)
    _warnings(console, result.get("warnings", []))
    console.print()


def _warnings(console: Console, warnings: list[str]) -> None:
    """They have been logged to stderr, so they are printed again only where stdout goes somewhere else."""
    if not warnings:
        return
    if _stdout_is_with_stderr():
        _paragraph(console, f"Read this with the {sentences.counted(len(warnings), 'warning')} above.", "yellow")
        return
    for warning in warnings:
        _paragraph(console, f"Warning: {warning}", "yellow")


def _stdout_is_with_stderr() -> bool:
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except (AttributeError, OSError, ValueError):  # one of them is closed, or is no file
        return False


def _confused(pairs: list[dict[str, Any]]) -> Table | str:
    table = _table("Most confused", ">Errors", ">Angle")
    for pair in pairs:
        table.add_row(plain(" ↔ ".join(pair["classes"])), f"{pair['errors']:,}", degrees(pair["angle_degrees"]))
    return table if pairs else "No test row was misclassified."


def _weakest(classes: dict[str, Any]) -> Table:
    table = _table("Weakest classes" if len(classes) > CLASSES else "Class", ">Rows", ">AP", ">Precision", ">Recall")
    for name, scores in sentences.by_ap(classes)[:CLASSES]:
        table.add_row(
            plain(name), f"{scores['rows']:,}", *(percent(scores[key]) for key in ("ap", "precision", "recall"))
        )
    return table


def _places(console: Console, result: dict[str, Any]) -> None:
    _line(console, "Run folder", result["run_dir"])
    if result.get("report"):
        _line(console, "Report", result["report"])
    if result.get("run_id"):
        _line(console, "MLflow", f"run {result['run_id']} in {result['tracking_uri']}")
    if result.get("model_uri"):
        _line(console, "MLflow model", result["model_uri"])


def _table(*headers: str) -> Table:
    """A header that starts with > heads a column of numbers."""
    columns = (
        Column(header[1:], justify="right", no_wrap=True) if header[0] == ">" else Column(header, overflow="fold")
        for header in headers
    )
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def _line(console: Console, label: str, value: str, style: str = "") -> None:
    console.print(plain(f"{label:<21}{value}", style), soft_wrap=True)


def _paragraph(console: Console, text: str, style: str = "") -> None:
    console.print(plain(f"\n{text}", style), soft_wrap=True)
