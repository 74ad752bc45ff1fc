"""The test scores of an arm whose trials have all finished, and how they differ from a baseline's."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from ical_ray.metrics.angles import angle_degrees
from ical_ray.metrics.outcomes import Outcomes
from ical_ray.metrics.paired import Difference, over_folds, over_seeds
from ical_ray.metrics.resampling import Groups
from ical_ray.metrics.scores import pair_errors
from ical_ray.studies.design import Cell
from ical_ray.studies.folder import TrialRun
from ical_ray.studies.records import ChangedPair
from ical_ray.tasks.base import Task
from ical_ray.tasks.metrics import score_in
from ical_ray.tasks.uncertainty import row_noise

CHANGED_PAIRS = 5  # of each sign
ClassPair = tuple[int, int]


class ArmScores:
    """The runs are in the order of the folds, and within each fold in that of the seeds."""

    def __init__(self, cell: Cell, task: Task, runs: Sequence[TrialRun]) -> None:
        self.cell = cell
        self.task = task
        self.runs = runs
        self.results = [run.result() for run in runs]
        self.scores = np.array([score_in(result["metrics"], "test") for result in self.results])
        self.test_rows = max(result["metrics"]["test_rows"] for result in self.results)

    def min_angle_degrees(self) -> float:
        """Return the mean over the trials of the smallest angle between two classes."""
        return float(np.mean([result["metrics"]["min_angle_degrees"] for result in self.results]))

    def warnings(self) -> list[str]:
        return [warning for result in self.results for warning in result["warnings"]]

    def class_ap(self) -> dict[str, float | None]:
        """Return each class's mean AP over the trials whose test rows have it, as in the HCP supplement's Table 6."""
        means = {}
        for name in self.task.config.classes:
            aps = [result["classes"][name]["ap"] for result in self.results]
            known = [ap for ap in aps if ap is not None]
            means[name] = float(np.mean(known)) if known else None
        return means

    # The score against the baseline's

    def difference_from(self, baseline: Self) -> Difference:
        """Return the mean of the paired differences, with its variance."""
        by_trial = self.scores - baseline.scores
        if self.cell.folds > 1:
            return over_folds(by_trial.reshape(self.cell.folds, self.cell.seeds), self.test_rows)
        groups = Groups(self.runs[0].groups("test"))
        if len(groups) < 2:
            return Difference(float(by_trial.mean()))
        pairs = list(zip(self.outcomes, baseline.outcomes, strict=True))
        return over_seeds(by_trial, row_noise(self.task.metric, pairs, groups))

    @cached_property
    def outcomes(self) -> list[Outcomes]:
        """Each trial's on the test rows.

        A metric may depend on thresholds. A trial stores no model, so they are fitted again as the trial fitted them.
        """
        tasks = [self.task.calibrated(*run.predictions("val")) for run in self.runs]
        return [task.outcomes(*run.predictions("test")) for task, run in zip(tasks, self.runs, strict=True)]

    # Confused classes against the baseline's

    def changed_pairs(self, baseline: Self) -> list[ChangedPair]:
        """Return the pairs of classes whose errors fell most, and then those whose errors rose most."""
        mended = (baseline.errors - self.errors).most_common(CHANGED_PAIRS)
        harmed = (self.errors - baseline.errors).most_common(CHANGED_PAIRS)
        pairs = [pair for pair, _ in mended + harmed]
        if not pairs:
            return []
        angles = self._mean_angles(pairs)
        baseline_angles = baseline._mean_angles(pairs)
        return [
            ChangedPair(
                classes=[self.task.config.classes[number] for number in pair],
                errors=self.errors[pair] / self.cell.seeds,
                baseline_errors=baseline.errors[pair] / self.cell.seeds,
                angle_degrees=angle,
                baseline_angle_degrees=baseline_angle,
            )
            for pair, angle, baseline_angle in zip(pairs, angles, baseline_angles, strict=True)
        ]

    @cached_property
    def errors(self) -> Counter[ClassPair]:
        """The errors between each two classes, summed over the trials."""
        errors: Counter[ClassPair] = Counter()
        for run, result in zip(self.runs, self.results, strict=True):
            if result["confused"]:  # it lists only the worst pairs, so all are counted from the predictions
                logits, labels = run.predictions("test")
                errors += pair_errors(labels, self.task.predicted(logits))
        return errors

    def _mean_angles(self, pairs: Sequence[ClassPair]) -> list[float]:
        by_trial = []
        for run in self.runs:
            class_vectors = run.snapshots()["kept"]["class_vectors"]
            by_trial.append([angle_degrees(class_vectors, *pair) for pair in pairs])
        return np.mean(by_trial, axis=0).tolist()
