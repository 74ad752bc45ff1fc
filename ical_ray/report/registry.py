"""What a run's report shows for each task."""

from collections.abc import Callable
from dataclasses import dataclass

from ical_ray.data.dataset import Dataset
from ical_ray.metrics.confidence import Reliability
from ical_ray.report.multi_label import label_reliability, multi_label_sections
from ical_ray.report.scored_run import ScoredRun
from ical_ray.report.single_label import prediction_reliability, single_label_sections
from ical_ray.tasks.config import TaskName


@dataclass(frozen=True)
class TaskReport:
    template: str  # has the macros that sections.html calls
    sections: Callable[[ScoredRun, Dataset | None], object]  # gives what they read as `run.task_sections`
    reliability: Callable[[ScoredRun], Reliability]
    reliability_axes: tuple[str, str]


TASK_REPORTS: dict[TaskName, TaskReport] = {
    "single-label": TaskReport(
        "single_label.html", single_label_sections, prediction_reliability, ("Confidence, %", "Right, %")
    ),
    "multi-label": TaskReport(
        "multi_label.html", multi_label_sections, label_reliability, ("A label's probability, %", "Present, %")
    ),
}
