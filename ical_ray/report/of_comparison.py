"""The report of a comparison: each arm's interval, the pairs that it changed, and how it trained."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ical_ray.report import charts
from ical_ray.report.matrices import Matrices, matrices_of
from ical_ray.report.ordering import group_by_cell
from ical_ray.report.page import write_page
from ical_ray.studies.folder import Study
from ical_ray.studies.records import ArmSummary, ComparisonFindings
from ical_ray.tasks.metrics import Metric, metric_of_key, score_in
from ical_ray.tasks.records import EpochRecord

History = list[EpochRecord]


@dataclass(frozen=True)
class CellView:
    """What comparison.html shows of one dataset and model."""

    arms: Sequence[ArmSummary]
    metric: Metric
    axis_limit: float  # of the differences, to either side of zero
    score_chart: str | None  # None if every arm failed
    angle_chart: str | None
    matrices: list[tuple[str, Matrices]]  # an arm's name, and those of its first trial


def write_comparison_report(study: Study, findings: ComparisonFindings) -> None:
    write_page(
        study,
        "comparison.html",
        finding=findings["finding"],
        warnings=study.warnings(),
        cells=[_view_of_cell(study, arms) for arms in group_by_cell(findings["arms"])],
        record=study.record(),
    )


def _view_of_cell(study: Study, arms: Sequence[ArmSummary]) -> CellView:
    metric = metric_of_key(arms[0]["metric"])
    histories: dict[int, list[History]] = {}  # by the arm's number, which chooses its pen
    matrices = []
    for number, arm in enumerate(arms):
        if arm["status"] != "finished":
            continue
        runs = [study.trial(name) for name in arm["trials"]]
        histories[number] = [run.history() for run in runs]
        if "class_ap" not in arm:  # where an arm has that, its table by class stands in for a confusion matrix
            matrices.append((arm["name"], matrices_of(runs[0])))
    score_label = f"Validation {metric.label}, %"
    return CellView(
        arms=arms,
        metric=metric,
        axis_limit=_axis_limit(arms),
        score_chart=_chart_of_means(histories, lambda record: score_in(record, "val"), score_label, scale=100),
        angle_chart=_chart_of_means(histories, lambda record: record["min_angle_degrees"], "Smallest angle, degrees"),
        matrices=matrices,
    )


def _chart_of_means(
    histories: Mapping[int, list[History]], value_of: Callable[[EpochRecord], float], label: str, scale: float = 1
) -> str | None:
    """Draw a line for each arm, with the mean of its trials at each epoch."""
    lines = []
    for number, of_arm in histories.items():
        values = [[value_of(record) for record in history] for history in of_arm]
        means = scale * np.mean(values, axis=0)
        lines.append((means.tolist(), charts.pen(number)))
    return charts.by_epoch(lines, label) if lines else None


def _axis_limit(arms: Sequence[ArmSummary]) -> float:
    """Return the distance from zero that holds every interval and difference, or one point if all are zero."""
    ends = []
    for arm in arms:
        ends += arm["interval"] or [arm["difference"] or 0.0]
    return max(abs(end) for end in ends) or 0.01
