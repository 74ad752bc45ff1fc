"""What a run's report shows for each task."""

from collections.abc import Callable
from dataclasses import dataclass

from ical_ray.data.dataset import Dataset
from ical_ray.report.multi_label import multi_label_sections
from ical_ray.report.sentences import multi_label_finding, single_label_finding
from ical_ray.report.single_label import single_label_sections
from ical_ray.runs.folder import Run
from ical_ray.runs.records import RunResult
from ical_ray.tasks.config import TaskName


@dataclass(frozen=True)
class TaskReport:
    finding: Callable[[RunResult], str]  # the page's headline
    template: str
    sections: Callable[[Run, Dataset | None], object]  # gives what the template reads as `sections`


TASK_REPORTS: dict[TaskName, TaskReport] = {
    "single-label": TaskReport(single_label_finding, "single_label.html", single_label_sections),
    "multi-label": TaskReport(multi_label_finding, "multi_label.html", multi_label_sections),
}
