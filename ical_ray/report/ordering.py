"""The order and the grouping of classes, arms and trials in tables, for the report and the terminal alike."""

import math
from collections.abc import Mapping, Sequence

from ical_ray.studies.records import ArmSummary, TrialSummary
from ical_ray.tasks.metrics import score_in
from ical_ray.tasks.records import ClassScores


def weakest_first(classes: Mapping[str, ClassScores]) -> list[tuple[str, ClassScores]]:
    """Return the classes from the lowest F1 up, and among equals the largest first. Those without rows come last."""

    def rank(name: str) -> tuple[float, int]:
        f1 = classes[name]["f1"]
        return math.inf if f1 is None else f1, -classes[name]["rows"]

    return [(name, classes[name]) for name in sorted(classes, key=rank)]


def imperfect_classes(classes: Mapping[str, ClassScores]) -> list[tuple[str, ClassScores]]:
    """Return the classes that have rows and errors, the weakest first."""
    return [(name, scores) for name, scores in weakest_first(classes) if scores["f1"] not in (None, 1)]


def best_first(trials: Sequence[TrialSummary]) -> list[TrialSummary]:
    """Return the trials by their validation score. Those without one come last."""

    def rank(trial: TrialSummary) -> float:
        score = score_in(trial, "val")
        return math.inf if score is None else -score

    return sorted(trials, key=rank)


def group_by_cell(arms: Sequence[ArmSummary]) -> list[list[ArmSummary]]:
    """Return a list of arms for each dataset and model. Each list starts with its baseline."""
    cells: list[list[ArmSummary]] = []
    for arm in arms:
        if arm["baseline"] is None:
            cells.append([])
        cells[-1].append(arm)
    return cells
