"""The section on which predictions to trust: precision against the share accepted, and calibration."""

from dataclasses import dataclass

import numpy as np

from ical_ray.metrics.confidence import PrecisionCurve, Reliability, precision_curve
from ical_ray.metrics.outcomes import Outcomes
from ical_ray.metrics.resampling import Groups
from ical_ray.metrics.selective import RISK
from ical_ray.report import charts
from ical_ray.report.formatting import exact_percent, whole_percent, with_interval
from ical_ray.report.registry import TaskReport
from ical_ray.report.scored_run import ScoredRun
from ical_ray.runs.abstention import abstention_on, acceptance_rule, why_nothing_is_accepted
from ical_ray.runs.records import Abstention
from ical_ray.tasks.metrics import accuracy
from ical_ray.tasks.uncertainty import score_interval

SHARES_IN_THE_TABLE = (0.5, 0.75, 0.9, 1.0)
POINTS_ON_THE_CURVE = 200
FEWEST_ROWS_ON_THE_CURVE = 20  # among fewer, one error would set the chart's scale


@dataclass(frozen=True)
class Accepted:
    """The test rows from some confidence up."""

    threshold: float
    share: float
    precision: float
    interval: list[float] | None


@dataclass(frozen=True)
class ConfidenceView:
    """What confidence.html shows."""

    table: list[Accepted]
    promise: str | None  # of `abstain.precision`
    precision_chart: str
    reliability: Reliability
    reliability_chart: str


def view_of_confidence(scored: ScoredRun, task_report: TaskReport) -> ConfidenceView:
    confidence = scored.task.row_confidence(scored.logits)
    is_right = scored.task.outcomes(scored.logits, scored.labels).is_right()
    groups = scored.run.groups("test")
    abstention = abstention_on(acceptance_rule(scored.run), confidence, is_right)

    def accepted_from(threshold: float) -> Accepted:
        is_accepted = confidence >= threshold
        right = is_right[is_accepted]
        interval = _interval_of_share(right, groups[is_accepted])
        return Accepted(threshold, float(is_accepted.mean()), float(right.mean()), interval)

    curve = precision_curve(confidence, is_right)
    at_threshold = None
    if abstention and abstention["threshold"] is not None and abstention["accepted_share"]:
        at_threshold = accepted_from(abstention["threshold"])
    first_share = min(FEWEST_ROWS_ON_THE_CURVE / len(confidence), SHARES_IN_THE_TABLE[0])
    drawn = _points_at(curve, np.linspace(first_share, 1, POINTS_ON_THE_CURVE))
    reliability = task_report.reliability(scored)
    return ConfidenceView(
        table=[accepted_from(curve.thresholds[point]) for point in _points_at(curve, np.array(SHARES_IN_THE_TABLE))],
        promise=_describe_promise(abstention, at_threshold) if abstention else None,
        precision_chart=charts.precision_by_share(
            curve.shares[drawn],
            curve.precisions[drawn],
            promised=abstention["precision"] if abstention and abstention["threshold"] is not None else None,
            at_threshold=(at_threshold.share, at_threshold.precision) if at_threshold else None,
        ),
        reliability=reliability,
        reliability_chart=charts.reliability_diagram(
            reliability.probabilities, reliability.frequencies, reliability.counts, task_report.reliability_axes
        ),
    )


def _describe_promise(abstention: Abstention, at_threshold: Accepted | None) -> str:
    """Return the threshold, what it promises, and what it comes to on the test rows."""
    if abstention["threshold"] is None:
        return why_nothing_is_accepted(abstention["precision"], abstention["rows_needed"])
    precision = exact_percent(abstention["precision"])
    promise = (
        f"Predictions are accepted from a confidence of {abstention['threshold']:g}. On rows like the validation rows, "
        f"that holds {precision} precision (the dashed line) with {1 - RISK:.0%} confidence."
    )
    if not at_threshold:
        return f"{promise} It accepts no test row."
    right = with_interval(at_threshold.precision, at_threshold.interval)
    accepted = f"{whole_percent(at_threshold.share)} of the test rows (the dot)"
    return f"{promise} It accepts {accepted}, and {right} of those are right."


def _points_at(curve: PrecisionCurve, shares: np.ndarray) -> np.ndarray:
    """Return the first point that accepts each share of the rows, and none twice."""
    return np.unique(np.searchsorted(curve.shares, shares))


def _interval_of_share(is_right: np.ndarray, group_ids: np.ndarray) -> list[float] | None:
    """Return the interval of the share of these rows that is right, as of an accuracy, whatever the task."""
    outcomes = Outcomes(labels=np.ones(len(is_right), np.int64), predicted=is_right.astype(np.int64), classes=2)
    return score_interval(accuracy, outcomes, Groups(group_ids))
