"""The report of a search: the score against each searched number (the ICAL paper's Figure 2), then the winner's run."""

from collections.abc import Sequence

from ical_ray.config.space import Space
from ical_ray.data.dataset import Dataset
from ical_ray.report import charts
from ical_ray.report.of_run import view_of_run
from ical_ray.report.ordering import best_first
from ical_ray.report.page import write_page
from ical_ray.report.search_sentences import named_baselines, trial_status
from ical_ray.studies.folder import Study
from ical_ray.studies.records import BaselineSummary, SearchFindings, TrialSummary
from ical_ray.tasks.metrics import metric_of_key, score_in


def write_search_report(study: Study, findings: SearchFindings, dataset: Dataset | None) -> None:
    space = Space.model_validate(study.record()["space"])
    control = findings["control"] if findings["control"] and _has_score(findings["control"]) else None
    write_page(
        study,
        "search.html",
        finding=findings["finding"],
        warnings=study.warnings(),
        search=findings,
        ranked=best_first(findings["trials"]),
        charts=_draw_charts(findings, space, control),
        control=control,
        baselines=named_baselines(findings),
        trial_status=trial_status,
        run=view_of_run(study.winner, dataset),
    )


def _draw_charts(findings: SearchFindings, space: Space, control: BaselineSummary | None) -> dict[str, str]:
    """Return a chart for each searched key that has numbers for values."""
    trials = [trial for trial in findings["trials"] if _has_score(trial)]
    keys = dict.fromkeys(key for trial in trials for key in trial["keys"])
    least_points = 3 if space.is_built_in else 1  # that space tries many keys once or twice
    chart_by_key = {}
    for key in keys:
        log_scale = key in space.keys_of_kind("log_uniform")
        points = _points_by_status(trials, key, findings["best_trial"], log_scale)
        if sum(map(len, points.values())) >= least_points:
            chart_by_key[key] = charts.score_by_value(
                key,
                points,
                all_scores=[_percent_score(trial) for trial in trials],
                control_score=_percent_score(control) if control else None,
                metric_label=metric_of_key(findings["metric"]).label,
                log_scale=log_scale,
            )
    return chart_by_key


def _points_by_status(
    trials: Sequence[TrialSummary], key: str, best_trial: str, log_scale: bool
) -> dict[str, list[tuple[float, float]]]:
    """Return the key's value and the score of each trial whose value has a place on the axis."""
    points: dict[str, list[tuple[float, float]]] = {}
    for trial in trials:
        value = trial["keys"].get(key)
        if isinstance(value, bool) or not isinstance(value, int | float):
            continue
        if log_scale and value <= 0:
            continue
        status = "winner" if trial["name"] == best_trial else trial["status"]
        points.setdefault(status, []).append((value, _percent_score(trial)))
    return points


def _has_score(trial: TrialSummary | BaselineSummary) -> bool:
    return score_in(trial, "val") is not None


def _percent_score(trial: TrialSummary | BaselineSummary) -> float:
    return 100 * score_in(trial, "val")
