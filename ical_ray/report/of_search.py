"""The report of a search: the score against each searched number (the ICAL paper's Figure 2), then the winner's run."""

from typing import Any

from ical_ray.config.space import Space
from ical_ray.data.dataset import Dataset
from ical_ray.report import charts
from ical_ray.report.of_run import sections
from ical_ray.report.page import write_page
from ical_ray.studies.folder import Study
from ical_ray.studies.warnings import stored_warnings
from ical_ray.tasks.metrics import metric_of_key


def write_search_report(study: Study, findings: dict[str, Any], dataset: Dataset) -> None:
    space, metric = Space.model_validate(study.record()["space"]), findings["metric"]
    scored = [trial for trial in findings["trials"] if trial[metric] is not None]
    control = findings["trials"][0] if space.first and findings["trials"][0] in scored else None
    drawn = {}
    for key in dict.fromkeys(key for trial in scored for key in trial["keys"]):
        marks: dict[str, list[tuple[float, float]]] = {"finished": [], "stopped": [], "winner": []}
        log = key in space.keys_of_kind("log_uniform")
        for trial in scored:
            if type(value := trial["keys"].get(key)) in (int, float) and (value > 0 or not log):
                kind = "winner" if trial["name"] == findings["best_trial"] else trial["status"]
                marks[kind].append((value, 100 * trial[metric]))
        if any(marks.values()):
            scores = [100 * trial[metric] for trial in scored]
            drawn[key] = charts.score_by_value(
                key, marks, 100 * control[metric] if control else None, scores, log, metric_of_key(metric).label
            )
    run = sections(study.winner, dataset)
    write_page(
        study,
        "search.html",
        finding=findings["finding"],
        warnings=stored_warnings(study),
        search=findings,
        charts=drawn,
        control=control,
        run=run,
    )
