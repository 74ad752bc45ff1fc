"""What a command found, for a person. A summary shows what the result's fields hold, whatever the task."""

import os
import sys
from collections.abc import Sequence
from typing import cast

from rich.console import Console

from ical_ray.cli import tables
from ical_ray.cli.abstention import abstention_fields
from ical_ray.cli.display import plain
from ical_ray.cli.split_fields import split_fields
from ical_ray.report import sentences
from ical_ray.report.formatting import counted
from ical_ray.report.ordering import group_by_cell
from ical_ray.report.search_sentences import named_baselines
from ical_ray.runs.records import EvaluateResult, InspectResult, RunResult, TrainResult
from ical_ray.studies.records import ArmSummary, CompareResult, TuneResult
from ical_ray.tasks.metrics import metric_in, score_in
from ical_ray.tasks.records import Metrics

LABEL_WIDTH = 20
ScoredResult = TrainResult | EvaluateResult | TuneResult


def print_inspection(result: InspectResult) -> None:
    console = Console()
    _print_field(console, "Task", f"{result['task']}, {result['modality']}", "bold")
    if result["columns"]:
        columns = [f"{role}s in {name!r}" for role, name in result["columns"].items()]
        _print_field(console, "Columns", ", ".join(columns))
    _print_field(console, "Rows", f"{result['rows']:,}")
    if result["splits"]:
        splits = sentences.describe_rows(result["splits"])
        if result["folds"] > 1:
            splits += f". With this model, `ical train` cross-validates in {result['folds']} folds instead"
        _print_field(console, "Splits", splits)
    for title, text in split_fields(result).items():
        _print_field(console, title, text)
    balance = "of {min:,} to {max:,} rows each".format(**result["balance"])
    _print_field(console, "Classes", f"{len(result['classes']):,}, {balance}")
    for name, spread in result["sizes"].items():
        sizes = "{min:,} to {max:,}; median {median:,}, 95% within {p95:,}".format(**spread)
        _print_field(console, name.capitalize(), sizes)
    _print_field(console, "Duplicates", f"{result['duplicates']:,}")
    _print_field(console, "Conflicting labels", f"{result['conflicts']:,}")
    shared = "{val:,} validation and {test:,} test rows".format(**result["shared_with_train"])
    _print_field(console, "Also in training", shared)
    _print_field(console, "Model", result["model"])
    if result["vector_coverage"]:
        coverage = "{words:.1%} of words, {tokens:.1%} of tokens".format(**result["vector_coverage"])
        _print_field(console, "Vector coverage", coverage)
    console.print()
    console.print(tables.class_sizes_table(result["classes"], result["rows"]))
    _print_warnings(console, result["warnings"])


def print_run(result: TrainResult | EvaluateResult) -> None:
    console = Console()
    _print_scores(console, result)
    _print_places(console, result)


def print_comparison(result: CompareResult) -> None:
    console = Console()
    for arms in group_by_cell(result["arms"]):
        _print_cell(console, arms)
    _recall_warnings(console, result["warnings"])
    console.print()
    console.print(plain(result["finding"], "bold"))
    console.print()
    _print_places(console, result)


def print_search(result: TuneResult) -> None:
    console = Console()
    table = tables.trials_table(result)
    console.print()
    console.print(table)
    omitted = len(result["trials"]) - table.row_count
    if omitted:
        console.print(f"The report has the other {omitted}.", highlight=False)
    for skipped in result["skipped"]:
        console.print(plain(f"Skipped {skipped['label']}: {skipped['reason']}."), soft_wrap=True)
    _print_scores(console, result)
    console.print(plain(result["finding"], "bold"))
    if result["compare_command"]:
        _print_paragraph(console, f"For a verdict:\n{result['compare_command']}")
    console.print()
    _print_places(console, result)


def _print_cell(console: Console, arms: Sequence[ArmSummary]) -> None:
    baseline = arms[0]
    heading = f"{baseline['data']}, {baseline['model']}: {sentences.describe_scores(baseline)}"
    _print_paragraph(console, heading, "bold")
    console.print()
    console.print(tables.arms_table(arms))

    aps_by_arm = {}
    for arm in arms:
        class_ap = arm.get("class_ap")
        if class_ap:
            aps_by_arm[arm["name"]] = class_ap
    if aps_by_arm:
        legend = ", ".join(f"{number} is {name}" for number, name in enumerate(aps_by_arm, 1))
        _print_paragraph(console, f"{legend}:")
        console.print(tables.class_ap_table(list(aps_by_arm.values())))
    for note in sentences.cell_notes(arms):
        _print_paragraph(console, note, "yellow")


def _print_scores(console: Console, result: ScoredResult) -> None:
    metrics = result["metrics"]
    console.print()
    _print_test_scores(console, metrics)
    if "control" in result:
        _print_baselines(console, cast(TuneResult, result))
    for label, text in abstention_fields(result.get("abstention")).items():
        _print_field(console, label, text)
    seen_rows = cast(EvaluateResult, result).get("seen_rows")
    if seen_rows:
        _print_field(console, "Left out", f"{counted(seen_rows, 'row')} seen in training")
    if "best_epoch" in result:
        _print_training(console, cast(RunResult, result))
    _print_field(console, "Smallest angle", f"{metrics['min_angle_degrees']:.1f}° between two class vectors")
    if "cross_validation" in result:
        _print_paragraph(console, sentences.cross_validation_note(result["cross_validation"]))
    console.print()

    if result["confused"]:
        console.print(tables.confused_pairs_table(result["confused"]))
    elif any("ap" in scores for scores in result["classes"].values()):
        console.print(tables.weakest_classes_table(result["classes"]))
    else:
        console.print("No test row was misclassified.")
    left_out = sentences.left_out(metrics)
    if left_out:
        _print_paragraph(console, left_out)
    _recall_warnings(console, result.get("warnings", []))
    console.print()


def _print_test_scores(console: Console, metrics: Metrics) -> None:
    score = f"{score_in(metrics, 'test'):.2%} of {metrics['test_rows']:,} rows"
    metric = metric_in(metrics)
    method = metrics.get(f"{metric.name}_method")  # a metric that has several forms says which it took
    if method:
        score += f" ({method})"
    _print_field(console, f"Test {metric.label}", score, "bold")
    if "test_micro_f1" in metrics:
        f1 = f"{metrics['test_micro_f1']:.2%} micro, {metrics['test_macro_f1']:.2%} macro"
        _print_field(console, "Test F1", f1)


def _print_baselines(console: Console, result: TuneResult) -> None:
    for name, baseline in named_baselines(result).items():
        score = score_in(baseline, "test")
        if score is not None:
            remark = "and it is the winner" if baseline["kept"] else "for comparison"
            _print_field(console, name, f"{score:.2%} on the test rows, {remark}")


def _print_training(console: Console, result: RunResult) -> None:
    metrics = result["metrics"]
    score = f"{score_in(metrics, 'val'):.2%} of {metrics['val_rows']:,} rows"
    epoch = f"at epoch {result['best_epoch']} of {result['epochs']}, which was kept"
    _print_field(console, f"Validation {metric_in(metrics).label}", f"{score}, {epoch}")
    if "member_weights" in result:
        _print_field(console, "Scores", sentences.describe_members(result["member_weights"]))


def _recall_warnings(console: Console, warnings: list[str]) -> None:
    """Refer to the warnings that were logged to stderr, or print them again if stdout goes somewhere else."""
    if warnings and _stdout_is_with_stderr():
        _print_paragraph(console, f"Read this with the {counted(len(warnings), 'warning')} above.", "yellow")
    else:
        _print_warnings(console, warnings)


def _print_warnings(console: Console, warnings: list[str]) -> None:
    for warning in warnings:
        _print_paragraph(console, f"Warning: {warning}", "yellow")


def _stdout_is_with_stderr() -> bool:
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except (AttributeError, OSError, ValueError):  # one of them is closed, or is no file
        return False


def _print_places(console: Console, result: ScoredResult | CompareResult) -> None:
    """Print where the work can be found. Every result has a folder, and only some have the rest."""
    _print_field(console, "Run folder", result["run_dir"])
    report = result.get("report")
    if report:
        _print_field(console, "Report", str(report))
    run_id = result.get("run_id")
    if run_id:
        _print_field(console, "MLflow", f"run {run_id} in {result.get('tracking_uri')}")
    model_uri = result.get("model_uri")
    if model_uri:
        _print_field(console, "MLflow model", str(model_uri))


def _print_field(console: Console, label: str, value: str, style: str = "") -> None:
    console.print(plain(f"{label:<{LABEL_WIDTH}} {value}", style), soft_wrap=True)


def _print_paragraph(console: Console, text: str, style: str = "") -> None:
    console.print(plain(f"\n{text}", style), soft_wrap=True)
