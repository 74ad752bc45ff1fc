"""The verdict of `evaluate --against`, in words and as a page."""

import hashlib
from dataclasses import dataclass

import numpy as np

from ical_ray.config.defaults import file_name_in
from ical_ray.report.examples import preview_of
from ical_ray.report.formatting import counted, listed, paired_points, percent_range, rounded_percent
from ical_ray.report.page import write_page
from ical_ray.runs.evaluation_data import EvaluationData
from ical_ray.runs.folder import Run
from ical_ray.runs.records import Against, EvaluateResult, PairedScores
from ical_ray.runs.stored import Stored
from ical_ray.studies.rivals import Rivals
from ical_ray.tasks.metrics import metric_in

FOLDER = "against"  # in the run's, with a folder for each verdict
EXAMPLES = 8  # of each kind


@dataclass(frozen=True)
class Disagreement:
    """A row that only one of the models gets right. It has either a text or an image."""

    id: str
    label: str
    ours: str
    theirs: str
    text: str | None
    image: str | None  # a data URI


def names_of(run_dir: str, other_run_dir: str) -> tuple[str, str]:
    """Return what to call the two runs."""
    name = file_name_in(run_dir)
    other_name = file_name_in(other_run_dir)
    return (name, other_name) if name != other_name else ("this run", "the other run")


def finding(result: EvaluateResult) -> str:
    """Return the verdict in a sentence, with the difference and its interval."""
    against = result["against"]
    name, other_name = names_of(result["run_dir"], against["run_dir"])
    relation = "cannot be told apart from" if against["verdict"] == "inconclusive" else f"is {against['verdict']} than"
    subject = "This run" if name == "this run" else name
    rows = counted(against["rows"], "row")
    return f"{subject} {relation} {other_name} on {rows}: {metric_in(against).label} {describe_difference(against)}."


def describe_difference(scores: PairedScores) -> str:
    difference, interval = paired_points(scores["difference"], scores["interval"])
    return f"{difference} points (95% interval {interval})" if interval else f"{difference} points, in a single group"


def describe_score(score: float | None, interval: list[float] | None) -> str:
    return f"{rounded_percent(score, interval)} ({percent_range(interval)})"


def unknown_labels_note(result: EvaluateResult) -> str | None:
    """Return what the labels that a model lacks have to do with the verdict, if there are any."""
    against: Against = result["against"]
    shared = against["shared_classes"]
    names = names_of(result["run_dir"], against["run_dir"])
    counts = [result["unknown_label_rows"], against["unknown_label_rows"]]
    parts = [f"{counted(count, 'row')} for {name}" for name, count in zip(names, counts, strict=True) if count]
    if not parts or not shared:
        return None
    return (
        f"A label that a model does not know is its error: {listed(parts)}. On the classes that both know, the "
        f"difference is {describe_difference(shared)}, and the verdict is {shared['verdict']}."
    )


def write_rivals_report(
    run: Run, result: EvaluateResult, rivals: Rivals, data: EvaluationData, rows: np.ndarray
) -> str | None:
    """Write the page in the run's folder, and return its path. The same question again replaces the same page."""
    against = result["against"]
    question = f"{against['run_dir']} {against['metric']} {data.dataset.fingerprint}"
    suffix = hashlib.sha256(question.encode(errors="replace")).hexdigest()[:8]
    owner = Stored(run.folder / FOLDER / f"{file_name_in(against['run_dir'])[:60]}-{suffix}")
    is_ours_right = rivals.ours.is_right()
    is_theirs_right = rivals.theirs.is_right()
    write_page(
        owner,
        "rivals.html",
        finding=finding(result),
        warnings=result["warnings"],
        result=result,
        against=against,
        names=names_of(result["run_dir"], against["run_dir"]),
        metric=metric_in(against),
        source=file_name_in(data.source),
        unknown_labels_note=unknown_labels_note(result),
        describe_score=describe_score,
        paired_points=paired_points,
        broken=_disagreements(run, rivals, data, rows, is_theirs_right & ~is_ours_right),
        mended=_disagreements(run, rivals, data, rows, is_ours_right & ~is_theirs_right),
    )
    return owner.report


def _disagreements(
    run: Run, rivals: Rivals, data: EvaluationData, rows: np.ndarray, is_wanted: np.ndarray
) -> list[Disagreement]:
    """Return a few of the wanted rows, spread evenly over the data."""
    wanted = np.flatnonzero(is_wanted)
    chosen = wanted[np.linspace(0, len(wanted) - 1, min(EXAMPLES, len(wanted))).round().astype(int)]
    inputs = data.dataset.inputs_of(rows[chosen].tolist())
    input_config = run.model_config().inputs
    classes = rivals.task.config.classes

    def names_in(labels: np.ndarray, index: int) -> str:
        _, numbers = rivals.task.positives(labels[index : index + 1])
        return ", ".join(classes[number] for number in numbers) or "–"

    found = []
    for index in chosen:
        row = int(rows[index])
        text, image = preview_of(input_config, inputs[row], "JPEG")
        arrays = rivals.ours.labels, rivals.ours.predicted, rivals.theirs.predicted
        label, ours, theirs = (names_in(array, index) for array in arrays)
        found.append(Disagreement(data.dataset.id_of(row), label, ours, theirs, text, image))
    return found
