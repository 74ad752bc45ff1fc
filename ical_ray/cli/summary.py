"""What a command found, for a person. A summary shows what the result's fields hold, whatever the task."""

from collections.abc import Sequence
from typing import cast

from rich.console import Console

from ical_ray.cli import tables
from ical_ray.cli.abstention import abstention_fields
from ical_ray.cli.printing import (
    print_command,
    print_field,
    print_paragraph,
    print_places,
    print_table,
    print_text,
    print_warnings,
    recall_warnings,
)
from ical_ray.cli.split_fields import split_fields
from ical_ray.report import sentences
from ical_ray.report.formatting import counted, degrees, percent_of_rows, rounded_percent, with_interval
from ical_ray.report.ordering import group_by_cell, imperfect_classes
from ical_ray.report.score_sentences import describe_test_score, score_notes, scores_of
from ical_ray.report.search_sentences import named_baselines
from ical_ray.runs.records import EvaluateResult, InspectResult, RunSummary, TrainResult, with_scores
from ical_ray.studies.records import ArmSummary, CompareResult, TuneResult
from ical_ray.tasks.metrics import balanced_accuracy, metric_in, score_in
from ical_ray.tasks.records import Metrics

ScoredResult = TrainResult | EvaluateResult | TuneResult


def print_inspection(result: InspectResult, console: Console | None = None) -> None:
    console = console or Console()
    print_field(console, "Task", f"{result['task']}, {result['modality']}", "bold")
    if result["columns"]:
        columns = [f"{role}s in {name!r}" for role, name in result["columns"].items()]
        print_field(console, "Columns", ", ".join(columns))
    print_field(console, "Rows", f"{result['rows']:,}")
    if result["splits"]:
        splits = sentences.describe_rows(result["splits"])
        if result["folds"] > 1:
            splits += f". With this model, `ical train` cross-validates in {result['folds']} folds instead"
        print_field(console, "Splits", splits)
    for title, text in split_fields(result).items():
        print_field(console, title, text)
    balance = "of {min:,} to {max:,} rows each".format(**result["balance"])
    print_field(console, "Classes", f"{len(result['classes']):,}, {balance}")
    for name, spread in result["sizes"].items():
        sizes = "{min:,} to {max:,}; median {median:,}, 95% within {p95:,}".format(**spread)
        print_field(console, name.capitalize(), sizes)
    print_field(console, "Duplicates", f"{result['duplicates']:,}")
    print_field(console, "Conflicting labels", f"{result['conflicts']:,}")
    shared = "{val:,} validation and {test:,} test rows".format(**result["shared_with_train"])
    print_field(console, "Also in training", shared)
    print_field(console, "Model", result["model"])
    if result["vector_coverage"]:
        coverage = "{words:.1%} of words, {tokens:.1%} of tokens".format(**result["vector_coverage"])
        print_field(console, "Vector coverage", coverage)
    print_table(console, tables.class_sizes_table(result["classes"], result["rows"]))
    print_warnings(console, result["warnings"])


def print_run(result: TrainResult | EvaluateResult, console: Console | None = None) -> None:
    console = console or Console()
    _print_scores(console, result)
    print_places(console, result)


def print_comparison(result: CompareResult, console: Console | None = None) -> None:
    console = console or Console()
    for arms in group_by_cell(result["arms"]):
        _print_cell(console, arms)
    recall_warnings(console, result["warnings"])
    print_paragraph(console, result["finding"], "bold")
    console.print()
    print_places(console, result)


def print_search(result: TuneResult, console: Console | None = None) -> None:
    console = console or Console()
    table = tables.trials_table(result)
    print_table(console, table)
    omitted = len(result["trials"]) - len(table.rows)
    if omitted:
        print_text(console, f"The report has the other {omitted}.")
    for skipped in result["skipped"]:
        print_text(console, f"Skipped {skipped['label']}: {skipped['reason']}.")
    _print_scores(console, result)
    print_text(console, result["finding"], "bold")
    if result["compare_command"]:
        print_command(console, "For a verdict:", result["compare_command"])
    console.print()
    print_places(console, result)


def _print_cell(console: Console, arms: Sequence[ArmSummary]) -> None:
    baseline = arms[0]
    heading = f"{baseline['data']}, {baseline['model']}: {sentences.describe_scores(baseline)}"
    print_paragraph(console, heading, "bold")
    print_table(console, tables.arms_table(arms))

    aps_by_arm = {}
    for arm in arms:
        class_ap = arm.get("class_ap")
        if class_ap:
            aps_by_arm[arm["name"]] = class_ap
    if aps_by_arm:
        legend = ", ".join(f"{number} is {name}" for number, name in enumerate(aps_by_arm, 1))
        print_paragraph(console, f"{legend}:")
        print_table(console, tables.class_ap_table(list(aps_by_arm.values())))
    for note in sentences.cell_notes(arms):
        print_paragraph(console, note, "yellow")


def _print_scores(console: Console, result: ScoredResult) -> None:
    rescored = cast(TrainResult, result).get("rescored")
    if rescored:
        result = with_scores(result, rescored)
    metrics = result["metrics"]
    console.print()
    _print_test_scores(console, metrics)
    if "control" in result:
        _print_baselines(console, cast(TuneResult, result))
    for label, text in abstention_fields(result.get("abstention"), metrics["test_rows"]).items():
        print_field(console, label, text)
    seen_rows = cast(EvaluateResult, result).get("seen_rows")
    if seen_rows:
        print_field(console, "Left out", f"{counted(seen_rows, 'row')} seen in training")
    if "best_epoch" in result:
        _print_training(console, cast(RunSummary, result))
    notes = score_notes(result)
    if "cross_validation" in result:
        notes.append(sentences.cross_validation_note(result["cross_validation"]))
    if notes:
        print_paragraph(console, " ".join(notes))
    _print_classes(console, result)
    recall_warnings(console, result.get("warnings", []))
    console.print()


def _print_test_scores(console: Console, metrics: Metrics) -> None:
    chosen, *others = scores_of(metrics)
    label = chosen.metric.label
    text = f"{with_interval(chosen.value, chosen.interval)} on {counted(metrics['test_rows'], 'row')}"
    method = metrics.get(f"{chosen.metric.name}_method")  # a metric that has several forms says which it took
    print_field(console, f"Test {label}", f"{text}, {method}" if method else text, "bold")
    for score in others:
        if score.metric is not balanced_accuracy:  # which says much the same as macro-F1
            print_field(console, f"Test {score.metric.label}", with_interval(score.value, score.interval))
    if chosen.majority is not None:
        majority = rounded_percent(chosen.majority, chosen.interval)
        print_field(console, "Commonest class", f"{majority} {label}, by always naming {metrics['majority_class']}")


def _print_baselines(console: Console, result: TuneResult) -> None:
    for name, baseline in named_baselines(result).items():
        if baseline["kept"]:
            print_field(console, name, "is the winner")
        elif score_in(baseline, "test") is not None:
            print_field(console, name, f"{describe_test_score(baseline)} on the test rows")


def _print_training(console: Console, result: RunSummary) -> None:
    metrics = result["metrics"]
    rows = metrics["val_rows"]
    score = f"{percent_of_rows(score_in(metrics, 'val'), rows)} on {counted(rows, 'row')}"
    epoch = f"at epoch {result['best_epoch']} of {result['epochs']}, which was kept"
    print_field(console, f"Validation {metric_in(metrics).label}", f"{score}, {epoch}")
    if "member_weights" in result:
        print_field(console, "Ensemble", sentences.describe_members(result["member_weights"]))
    if result["angular_loss"]:
        print_field(console, "Smallest angle", f"{degrees(metrics['min_angle_degrees'])} between two class vectors")


def _print_classes(console: Console, result: ScoredResult) -> None:
    weakest = imperfect_classes(result["classes"])
    if weakest:
        print_table(console, tables.weakest_classes_table(weakest))
    else:
        print_paragraph(console, "Every class in the test rows has an F1 of 100%.")
    if result["confused"] and len(result["classes"]) > 2:  # two classes can only be confused with each other
        print_table(console, tables.confused_pairs_table(result["confused"], bool(result.get("angular_loss"))))
