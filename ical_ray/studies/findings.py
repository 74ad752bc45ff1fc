"""A search's trials and baselines, as its findings list them."""

from typing import cast

from ical_ray.config.keys import without_credentials
from ical_ray.credentials import scrub
from ical_ray.runs.summary import full_result
from ical_ray.studies.final_runs import Baseline, FinalRuns
from ical_ray.studies.folder import TrialRun
from ical_ray.studies.records import BaselineSummary, TrialSummary
from ical_ray.studies.search import label_of
from ical_ray.tasks.metrics import metric_in


def summarise_trial(run: TrialRun, metric_key: str) -> TrialSummary:
    info = run.record()["trial"]
    metrics = run.result()["metrics"] if run.finished else {}
    failure = run.failure
    summary = {
        "name": info["name"],
        "label": scrub(info["label"]),
        "keys": without_credentials(info["keys"]),
        "status": run.status,
        metric_key: metrics.get(metric_key),
        "min_angle_degrees": metrics.get("min_angle_degrees"),
        "epochs": len(run.history()),
        "error": failure["error"] if failure else None,
    }
    return cast(TrialSummary, summary)


def summarise_baseline(final: FinalRuns, baseline: Baseline) -> BaselineSummary:
    """Return the baseline's scores, and the margin over it. One that failed has neither."""
    run = final.run_of(baseline)
    metric = metric_in(final.study.winner.result()["metrics"]).name
    metrics = full_result(run)["metrics"] if run.finished else {}
    margin = final.margin_over(baseline) if run.finished else None
    summary = {
        "label": scrub(label_of(baseline.point)),
        "trial": final.trial_of(baseline),
        "kept": run.folder == final.study.folder,
        f"val_{metric}": metrics.get(f"val_{metric}"),
        f"test_{metric}": metrics.get(f"test_{metric}"),
        f"test_{metric}_interval": metrics.get(f"test_{metric}_interval"),
        "challenger": margin.name if margin else None,
        "difference": margin.difference if margin else None,
        "interval": list(margin.interval) if margin and margin.interval else None,
        "verdict": margin.verdict if margin else None,
    }
    return cast(BaselineSummary, summary)
