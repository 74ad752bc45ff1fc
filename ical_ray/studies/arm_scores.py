"""The test scores of an arm whose trials have all finished, for each kind of task."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ical_ray.metrics.angles import angle_degrees
from ical_ray.metrics.average_precision import average_precisions
from ical_ray.metrics.paired import Difference, over_seeds, resamples, with_both_noises
from ical_ray.metrics.scores import pair_errors
from ical_ray.studies.design import Cell
from ical_ray.studies.folder import TrialRun
from ical_ray.tasks.single_label import SingleLabel

CHANGED_PAIRS = 5  # of each sign


class ScoresOfArm(ABC):
    metric: ClassVar[str]

    def __init__(self, cell: Cell, runs: Sequence[TrialRun]) -> None:
        """The trials are in the order of the folds, and within each of the seeds."""
        self.cell, self.runs, self.dataset = cell, runs, cell.arms[0].resolved.dataset
        self.results = [run.result() for run in runs]
        self.scores = np.array([result["metrics"][self.metric] for result in self.results])
        self.rows = max(result["metrics"]["test_rows"] for result in self.results)

    @abstractmethod
    def over_seeds(self, baseline: Self) -> Difference:
        """On one fixed split."""

    def changed_pairs(self, baseline: Self) -> list[dict[str, Any]]:
        return []

    def by_class(self) -> dict[str, Any]:
        return {}


class AccuracyOfArm(ScoresOfArm):
    metric = "test_accuracy"

    def __init__(self, cell: Cell, runs: Sequence[TrialRun]) -> None:
        super().__init__(cell, runs)
        self.hits: list[np.ndarray] = []  # for each trial and test row
        self.errors = Counter[tuple[int, int]]()  # between each two classes, in all trials
        for run in runs:
            logits, labels = run.predictions("test")
            self.hits.append(((called := SingleLabel.predicted(logits)) == labels).astype(float))
            self.errors += pair_errors(labels, called)

    def over_seeds(self, baseline: Self) -> Difference:
        return over_seeds(np.array(self.hits) - np.array(baseline.hits))

    def changed_pairs(self, baseline: Self) -> list[dict[str, Any]]:
        """The most mended, then the most harmed. Errors are of one pass over all test rows, as a mean over seeds."""
        mended, harmed = baseline.errors - self.errors, self.errors - baseline.errors
        pairs = [pair for changes in (mended, harmed) for pair, _ in changes.most_common(CHANGED_PAIRS)]
        return [
            {
                "classes": [self.dataset.classes[number] for number in pair],
                "errors": self.errors[pair] / self.cell.seeds,
                "baseline_errors": baseline.errors[pair] / self.cell.seeds,
                "angle_degrees": ours,
                "baseline_angle_degrees": theirs,
            }
            for pair, ours, theirs in zip(pairs, self._angles(pairs), baseline._angles(pairs), strict=True)
        ]

    def _angles(self, pairs: Sequence[tuple[int, int]]) -> list[float]:
        vectors = (run.snapshots()["kept"]["class_vectors"] for run in self.runs)
        return np.mean([[angle_degrees(own, *pair) for pair in pairs] for own in vectors], axis=0).tolist()


class MapOfArm(ScoresOfArm):
    metric = "test_map"

    @cached_property
    def resampled(self) -> np.ndarray:
        """The mean mAP of the seeds on each bootstrap sample of the test rows, but for those without a label."""
        copies = resamples(self.rows)
        aps = np.mean(
            [average_precisions(*run.predictions("test"), self.dataset.map_method, copies) for run in self.runs], axis=0
        )
        return np.nanmean(aps[~np.isnan(aps).all(axis=1)], axis=1)

    def over_seeds(self, baseline: Self) -> Difference:
        """mAP is no mean over rows, so the bootstrap has to be drawn."""
        return with_both_noises(self.scores - baseline.scores, (self.resampled - baseline.resampled).var(), self.rows)

    def by_class(self) -> dict[str, Any]:
        """Table 6 of the HCP supplement: the mean over the trials whose test rows have the class."""
        aps = {name: [result["classes"][name]["ap"] for result in self.results] for name in self.dataset.classes}
        known = {name: [ap for ap in own if ap is not None] for name, own in aps.items()}
        return {"class_ap": {name: float(np.mean(own)) if own else None for name, own in known.items()}}
