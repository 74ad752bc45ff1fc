"""The report of a comparison: each arm's interval, the pairs that it changed, and how it trained."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ical_ray.report import charts
from ical_ray.report.matrices import matrices_of
from ical_ray.report.page import write_page
from ical_ray.report.sentences import Row, cells, measure_of
from ical_ray.studies.folder import Study
from ical_ray.studies.warnings import stored_warnings


def write_comparison_report(study: Study, findings: dict[str, Any]) -> None:
    shown = [_cell(study, arms) for arms in cells(findings["arms"])]
    write_page(
        study,
        "comparison.html",
        finding=findings["finding"],
        warnings=stored_warnings(study),
        cells=shown,
        record=study.record(),
    )


def _cell(study: Study, arms: Sequence[Row]) -> dict[str, Any]:
    finished = {place: arm for place, arm in enumerate(arms) if arm["status"] == "finished"}
    histories = {place: [study.trial(name).history() for name in arm["trials"]] for place, arm in finished.items()}

    def chart(key: str, scale: float, label: str) -> str:
        means = {
            place: scale * np.mean([[epoch[key] for epoch in history] for history in own], axis=0)
            for place, own in histories.items()
        }
        return charts.by_epoch([(values, charts.pen(place)) for place, values in means.items()], label)

    ends = [abs(end) for arm in arms for end in arm["interval"] or [arm["difference"] or 0]]
    return {
        "arms": arms,
        "reach": max(ends) or 0.01,  # of the intervals' axis, to either side of zero
        "score_chart": finished
        and chart(arms[0]["metric"].replace("test", "val"), 100, f"Validation {measure_of(arms[0])}, %"),
        "angle_chart": finished and chart("min_angle_degrees", 1, "Smallest angle, degrees"),
        "matrices": [
            (arm["name"], matrices_of(study.trial(arm["trials"][0])))
            for arm in finished.values()
            if "class_ap" not in arm
        ],
    }
