"""A cell's trials → each arm's mean, its paired difference from the baseline, and the verdict."""

from collections.abc import Sequence

from ical_ray.metrics.paired import verdict
from ical_ray.studies.arm_scores import ArmScores
from ical_ray.studies.design import Arm, Cell
from ical_ray.studies.folder import TrialRun
from ical_ray.studies.records import ArmSummary, ClassFigures


def judge_arms(cell: Cell, runs_by_arm: Sequence[Sequence[TrialRun]]) -> list[ArmSummary]:
    """Return a summary of each of the cell's arms. An arm has failed unless all its trials have finished."""
    summaries = []
    baseline_scores = None
    for arm, runs in zip(cell.arms, runs_by_arm, strict=True):
        summary = _summary_without_figures(cell, arm, runs)
        summaries.append(summary)
        if not all(run.finished for run in runs):
            summary["status"] = "failed"
            summary["error"] = _first_error(runs)
            continue
        scores = ArmScores(cell, arm.resolved.task, runs)
        _add_scores(summary, scores)
        if arm is cell.baseline:
            baseline_scores = scores
        elif baseline_scores:
            _add_verdict(summary, scores, baseline_scores, comparisons=len(cell.arms) - 1)
        else:
            summary["verdict"] = "inconclusive"
    return summaries


def _summary_without_figures(cell: Cell, arm: Arm, runs: Sequence[TrialRun]) -> ArmSummary:
    task = arm.resolved.task
    class_figures = ClassFigures(class_ap=None) if task.has_class_ap else ClassFigures()
    return {
        "name": arm.name,
        "data": cell.data,
        "model": arm.model,
        "metric": f"test_{task.metric.name}",
        "status": "finished",
        "baseline": None if arm is cell.baseline else cell.baseline.name,
        "mean": None,
        "difference": None,
        "interval": None,
        "verdict": None,
        "min_angle_degrees": None,
        "published": arm.published,
        "folds": cell.folds,
        "seeds": cell.seeds,
        "trials": [run.name for run in runs if run.started],
        "scores": [],
        "pairs": [],
        **class_figures,
        "warnings": [],
        "error": None,
    }


def _first_error(runs: Sequence[TrialRun]) -> str:
    failures = (run.failure for run in runs)
    return next(failure["error"] for failure in failures if failure)


def _add_scores(summary: ArmSummary, scores: ArmScores) -> None:
    summary["mean"] = float(scores.scores.mean())
    summary["scores"] = scores.scores.tolist()
    summary["min_angle_degrees"] = scores.min_angle_degrees()
    summary["warnings"] = scores.warnings()
    if "class_ap" in summary:
        summary["class_ap"] = scores.class_ap()


def _add_verdict(summary: ArmSummary, scores: ArmScores, baseline: ArmScores, comparisons: int) -> None:
    difference = scores.difference_from(baseline)
    interval = difference.interval(comparisons)
    summary["difference"] = difference.mean
    summary["interval"] = list(interval) if interval else None
    summary["verdict"] = verdict(interval)
    summary["pairs"] = scores.changed_pairs(baseline)
