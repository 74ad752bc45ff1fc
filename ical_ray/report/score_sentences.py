"""How good a model is, and how sure that is, in words, for the report and the terminal alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ical_ray.report.formatting import counted, degrees, listed, quoted, rounded_percent, whole_percent, with_interval
from ical_ray.report.ordering import imperfect_classes
from ical_ray.runs.records import EvaluateResult, RunResult
from ical_ray.tasks.metrics import METRICS, Metric, metric_in
from ical_ray.tasks.records import Metrics

MOST_CLASSES_NAMED = 5
FEW_GROUPS = 0.9  # of the rows. A few duplicates are not worth a sentence.


@dataclass(frozen=True)
class Score:
    """A metric on the test rows."""

    metric: Metric
    value: float | None
    interval: list[float] | None
    majority: float | None  # of always naming the commonest class


def scores_of(metrics: Mapping[str, Any]) -> list[Score]:
    """Return the test scores, that of `train.metric` first."""
    chosen = metric_in(metrics)
    others = [metric for name, metric in METRICS.items() if f"test_{name}" in metrics and metric is not chosen]
    return [_score(metrics, metric) for metric in (chosen, *others)]


def _score(metrics: Mapping[str, Any], metric: Metric) -> Score:
    key = f"test_{metric.name}"
    return Score(metric, metrics[key], metrics.get(f"{key}_interval"), metrics.get(f"majority_{metric.name}"))


def describe_test_score(metrics: Mapping[str, Any]) -> str:
    """Return the test score of a result or of a search's baseline, with its interval."""
    score = _score(metrics, metric_in(metrics))
    return with_interval(score.value, score.interval)


def run_finding(result: RunResult, angular_loss: bool) -> str:
    """Return the test score against the commonest class's, and then the smallest angle or else the weakest class."""
    sentences = [_score_sentence(result)]
    weakest = imperfect_classes(result["classes"])
    if angular_loss:
        sentences.append(f"Its closest class vectors stand {degrees(result['metrics']['min_angle_degrees'])} apart.")
    elif weakest:
        name, scores = weakest[0]
        f1 = f"{whole_percent(scores['f1'])} on {counted(scores['rows'], 'row')}"
        sentences.append(f"Its weakest class is {quoted(name)}, with an F1 of {f1}.")
    return " ".join(sentences)


def _score_sentence(result: RunResult) -> str:
    score = scores_of(result["metrics"])[0]
    cross_validation = result.get("cross_validation")
    by_folds = cross_validation and cross_validation["gives_test_score"]
    rows = counted(result["metrics"]["test_rows"], "cross-validated row" if by_folds else "test row")
    opening = f"The model's {score.metric.label} on {rows} is {with_interval(score.value, score.interval)}"
    if score.interval is None or score.majority is None:
        return f"{opening}."
    majority = rounded_percent(score.majority, score.interval)
    if score.interval[0] <= score.majority:
        return f"{opening}, which does not clearly beat the {majority} of always naming the commonest class."
    return f"{opening}, against {majority} for always naming the commonest class."


def score_notes(result: RunResult | EvaluateResult) -> list[str]:
    """Return what a reader must know about the rows that the scores rest on."""
    metrics = result["metrics"]
    notes = [_unknown_labels(result), _groups(metrics), left_out(metrics)]
    return [note for note in notes if note]


def _unknown_labels(result: RunResult | EvaluateResult) -> str | None:
    if "known_labels" not in result:
        return None
    rows = result["unknown_label_rows"]
    known = result["known_labels"]
    subject = f"{counted(rows, 'row')} {'has' if rows == 1 else 'have'}"
    errors = f"{subject} a label that the model does not know, which counts as an error."
    if known["score"] is None:
        return errors
    score = f"{with_interval(known['score'], known['interval'])} on {counted(known['rows'], 'row')}"
    return f"{errors} Without such labels, {metric_in(result['metrics']).label} is {score}."


def _groups(metrics: Metrics) -> str | None:
    if metrics["test_groups"] >= FEW_GROUPS * metrics["test_rows"]:
        return None
    groups = counted(metrics["test_groups"], "group")
    return f"The intervals rest on {groups}, not on {metrics['test_rows']:,} rows, since a group's rows may be alike."


def left_out(metrics: Metrics) -> str | None:
    """Return a sentence on the classes that the scores leave out, if there are any."""
    names = [quoted(name) for name in metrics.get("classes_left_out", [])]
    if not names:
        return None
    if len(names) > MOST_CLASSES_NAMED + 1:
        names[MOST_CLASSES_NAMED:] = [f"{len(names) - MOST_CLASSES_NAMED:,} more"]
    subject = "mAP and F1 leave" if "test_map" in metrics else "Macro-F1 leaves"
    return f"{subject} out what no test row has: {listed(names)}."
