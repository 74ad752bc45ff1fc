"""A cell's trials → each arm's mean, its paired difference from the baseline, and the verdict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ical_ray.analysis.angles import angle_degrees
from ical_ray.analysis.paired import Difference, over_folds, over_seeds, verdict
from ical_ray.analysis.scores import pair_errors
from ical_ray.runs.study import TrialRun
from ical_ray.tasks import single_label
from ical_ray.tasks.design import Cell

CHANGED_PAIRS = 5  # of each sign


@dataclass(frozen=True)
class _Scored:
    """An arm whose trials have all finished. They are in the order of the folds, and within each of the seeds."""

    runs: Sequence[TrialRun]
    hits: list[np.ndarray]  # for each trial and test row
    errors: Counter[tuple[int, int]]  # between each two classes, in all trials

    @classmethod
    def of(cls, runs: Sequence[TrialRun]) -> "_Scored":
        hits, errors = [], Counter[tuple[int, int]]()
        for run in runs:
            logits, labels = run.predictions("test")
            hits.append(((called := single_label.predicted(logits)) == labels).astype(float))
            errors += pair_errors(labels, called)
        return cls(runs, hits, errors)

    @property
    def scores(self) -> np.ndarray:
        return np.array([hits.mean() for hits in self.hits])

    def angles(self, pairs: Sequence[tuple[int, int]]) -> list[float]:
        vectors = (run.snapshots()["kept"]["class_vectors"] for run in self.runs)
        return np.mean([[angle_degrees(own, *pair) for pair in pairs] for own in vectors], axis=0).tolist()


def judge(cell: Cell, runs: Sequence[Sequence[TrialRun]]) -> list[dict[str, Any]]:
    """`runs` holds each arm's trials."""
    scored = [_Scored.of(own) if all(run.finished for run in own) else None for own in runs]
    arms, baseline = [], scored[0]
    for arm, own, ours in zip(cell.arms, runs, scored, strict=True):
        row: dict[str, Any] = {
            "name": arm.name,
            "data": cell.data,
            "model": arm.model,
            "status": "finished" if ours else "failed",
            "baseline": None if arm is cell.arms[0] else cell.arms[0].name,
            **dict.fromkeys(["mean", "difference", "interval", "verdict", "min_angle_degrees"]),
            "published": arm.published,
            "folds": cell.folds,
            "seeds": cell.seeds,
            "trials": [run.name for run in own if run.started],
            "scores": [],
            "pairs": [],
            "warnings": [],
            "error": None if ours else next(failure["error"] for run in own if (failure := run.failure)),
        }
        if ours:
            results = [run.result() for run in own]
            row |= {"mean": float(ours.scores.mean()), "scores": ours.scores.tolist()}
            row["min_angle_degrees"] = float(np.mean([result["metrics"]["min_angle_degrees"] for result in results]))
            row["warnings"] = [warning for result in results for warning in result["warnings"]]
        if ours and row["baseline"] is not None:
            if baseline:
                difference = _difference(cell, ours, baseline)
                interval = difference.interval(comparisons=len(cell.arms) - 1)
                row |= {"difference": difference.mean, "interval": interval and list(interval)}
                row["pairs"] = _changed_pairs(cell, ours, baseline)
            row["verdict"] = verdict(row["interval"])
        arms.append(row)
    return arms


def _difference(cell: Cell, arm: _Scored, baseline: _Scored) -> Difference:
    if cell.folds > 1:
        differences = (arm.scores - baseline.scores).reshape(cell.folds, cell.seeds)
        return over_folds(differences, rows=max(map(len, arm.hits)))
    return over_seeds(np.array(arm.hits) - np.array(baseline.hits))


def _changed_pairs(cell: Cell, arm: _Scored, baseline: _Scored) -> list[dict[str, Any]]:
    """The most mended, then the most harmed. Errors are those of one pass over all test rows, as a mean over seeds."""
    mended, harmed = baseline.errors - arm.errors, arm.errors - baseline.errors
    pairs = [pair for changes in (mended, harmed) for pair, _ in changes.most_common(CHANGED_PAIRS)]
    classes = cell.arms[0].plan.corpus.classes
    return [
        {
            "classes": [classes[number] for number in pair],
            "errors": arm.errors[pair] / cell.seeds,
            "baseline_errors": baseline.errors[pair] / cell.seeds,
            "angle_degrees": ours,
            "baseline_angle_degrees": theirs,
        }
        for pair, ours, theirs in zip(pairs, arm.angles(pairs), baseline.angles(pairs), strict=True)
    ]
