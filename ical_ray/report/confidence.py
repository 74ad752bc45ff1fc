"""The section on which predictions to trust: precision against the share accepted, and calibration."""

from dataclasses import dataclass

import numpy as np

from ical_ray.metrics.confidence import PrecisionCurve, Reliability, precision_curve
from ical_ray.metrics.outcomes import Outcomes
from ical_ray.metrics.resampling import Groups
from ical_ray.report import charts
from ical_ray.report.registry import TaskReport
from ical_ray.report.scored_run import ScoredRun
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
    abstention: Abstention | None
    at_threshold: Accepted | None  # None without abstention, or if it accepts no test row
    precision_chart: str
    reliability: Reliability
    reliability_chart: str


def view_of_confidence(scored: ScoredRun, task_report: TaskReport, abstention: Abstention | None) -> ConfidenceView:
    confidence = scored.task.row_confidence(scored.logits)
    is_right = scored.task.is_right(scored.logits, scored.labels)
    groups = scored.run.groups("test")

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
        abstention=abstention,
        at_threshold=at_threshold,
        precision_chart=charts.precision_by_share(
            curve.shares[drawn],
            curve.precisions[drawn],
            promised=abstention["precision"] if abstention else None,
            at_threshold=(at_threshold.share, at_threshold.precision) if at_threshold else None,
        ),
        reliability=reliability,
        reliability_chart=charts.reliability_diagram(
            reliability.probabilities, reliability.frequencies, reliability.counts, task_report.reliability_axes
        ),
    )


def _points_at(curve: PrecisionCurve, shares: np.ndarray) -> np.ndarray:
    """Return the first point that accepts each share of the rows, and none twice."""
    return np.unique(np.searchsorted(curve.shares, shares))


def _interval_of_share(is_right: np.ndarray, group_ids: np.ndarray) -> list[float] | None:
    """Return the interval of the share of these rows that is right, as of an accuracy, whatever the task."""
    outcomes = Outcomes(labels=np.ones(len(is_right), np.int64), predicted=is_right.astype(np.int64), classes=2)
    return score_interval(accuracy, outcomes, Groups(group_ids))
