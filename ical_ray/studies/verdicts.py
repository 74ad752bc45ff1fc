"""A cell's trials → each arm's mean, its paired difference from the baseline, and the verdict."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ical_ray.metrics.paired import over_folds, verdict
from ical_ray.studies.arm_scores import AccuracyOfArm, MapOfArm, ScoresOfArm
from ical_ray.studies.design import Cell
from ical_ray.studies.folder import TrialRun


def judge(cell: Cell, runs: Sequence[Sequence[TrialRun]]) -> list[dict[str, Any]]:
    """`runs` holds each arm's trials."""
    kind: type[ScoresOfArm] = MapOfArm if cell.arms[0].resolved.dataset.multi_label else AccuracyOfArm
    scored = [kind(cell, own) if all(run.finished for run in own) else None for own in runs]
    arms, baseline = [], scored[0]
    for arm, own, ours in zip(cell.arms, runs, scored, strict=True):
        row: dict[str, Any] = {
            "name": arm.name,
            "data": cell.data,
            "model": arm.model,
            "metric": kind.metric,
            "status": "finished" if ours else "failed",
            "baseline": None if arm is cell.arms[0] else cell.arms[0].name,
            **dict.fromkeys(["mean", "difference", "interval", "verdict", "min_angle_degrees"]),
            "published": arm.published,
            "folds": cell.folds,
            "seeds": cell.seeds,
            "trials": [run.name for run in own if run.started],
            "scores": [],
            "pairs": [],
            **({"class_ap": None} if kind is MapOfArm else {}),
            "warnings": [],
            "error": None if ours else next(failure["error"] for run in own if (failure := run.failure)),
        }
        if ours:
            results = ours.results
            row |= {"mean": float(ours.scores.mean()), "scores": ours.scores.tolist()} | ours.by_class()
            row["min_angle_degrees"] = float(np.mean([result["metrics"]["min_angle_degrees"] for result in results]))
            row["warnings"] = [warning for result in results for warning in result["warnings"]]
        if ours and row["baseline"] is not None:
            if baseline:
                by_fold = (ours.scores - baseline.scores).reshape(cell.folds, cell.seeds)
                difference = over_folds(by_fold, ours.rows) if cell.folds > 1 else ours.over_seeds(baseline)
                interval = difference.interval(comparisons=len(cell.arms) - 1)
                row |= {"difference": difference.mean, "interval": interval and list(interval)}
                row["pairs"] = ours.changed_pairs(baseline)
            row["verdict"] = verdict(row["interval"])
        arms.append(row)
    return arms
