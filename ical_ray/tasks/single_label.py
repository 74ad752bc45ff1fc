"""One class for each row."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from ical_ray.config.job import Job
from ical_ray.data.dataset import Dataset
from ical_ray.metrics.angles import angle_degrees
from ical_ray.metrics.calibration import softmax_scale
from ical_ray.metrics.outcomes import Outcomes
from ical_ray.metrics.scores import most_confused
from ical_ray.tasks.base import Task, known_classes
from ical_ray.tasks.config import Calibration, TaskConfig
from ical_ray.tasks.deciders import SingleLabelDecider
from ical_ray.tasks.metrics import score_in
from ical_ray.tasks.records import ConfusedPair, EpochRecord, Evaluation

CONFUSED_PAIRS = 5


class SingleLabel(Task):
    name = "single-label"
    description = "one label for each row"
    default_loss = "softmax"
    output_fields: ClassVar = [pa.field("prediction", pa.string()), pa.field("confidence", pa.float64())]

    @classmethod
    def initial_config(cls, dataset: Dataset, classes_compete: bool, has_first_rules: bool = False) -> TaskConfig:
        return TaskConfig(task=cls.name, classes=dataset.classes)

    @classmethod
    def check(cls, job: Job) -> None:
        """Every key suits this task."""

    @staticmethod
    def targets(labels: np.ndarray) -> np.ndarray:
        return labels

    @staticmethod
    def positives(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(labels)), labels

    def renumbered(self, labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        return numbers[labels]

    def among_classes(self, outcomes: Outcomes, is_wanted: np.ndarray) -> tuple[Outcomes, np.ndarray]:
        rows = np.flatnonzero(is_wanted[outcomes.labels])
        return outcomes.take(rows), rows

    @property
    def decider(self) -> SingleLabelDecider:
        calibration = self.config.calibration
        return SingleLabelDecider(self.config.classes, calibration.scale, calibration.shift)

    @staticmethod
    def predicted(logits: np.ndarray) -> np.ndarray:
        return logits.argmax(axis=1)

    def fit_calibration(self, logits: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        """Temperature scaling, on the rows whose class the model knows."""
        is_known = known_classes(logits)
        if not is_known.all():
            rows = is_known[labels]
            numbers_among_known = is_known.cumsum() - 1
            logits = logits[rows][:, is_known]
            labels = numbers_among_known[labels[rows]]
        if not len(labels) or logits.shape[1] < 2:
            return {}
        return {"calibration": Calibration(scale=softmax_scale(logits, labels))}

    def outcomes(self, logits: np.ndarray, labels: np.ndarray) -> Outcomes:
        return Outcomes(labels, self.predicted(logits), len(self.config.classes))

    def evaluate(self, outcomes: Outcomes, group_ids: np.ndarray, class_vectors: np.ndarray) -> Evaluation:
        evaluation = super().evaluate(outcomes, group_ids, class_vectors)
        names = self.config.classes
        for first, second, errors in most_confused(outcomes.labels, outcomes.predicted, CONFUSED_PAIRS):
            has_vectors = self.is_trained[[first, second]].all()
            angle = angle_degrees(class_vectors, first, second) if has_vectors else None
            pair = ConfusedPair(classes=[names[first], names[second]], errors=errors, angle_degrees=angle)
            evaluation["confused"].append(pair)
        return evaluation

    def snapshot(self, logits: np.ndarray) -> dict[str, np.ndarray]:
        return {"predicted": self.predicted(logits)}

    def learning_warning(self, history: Sequence[EpochRecord], labels: np.ndarray, job: Job) -> str | None:
        """A model can fall to predicting one class while its loss stays finite. A slow start is no such fall."""
        scores = [score_in(record, "val") for record in history]
        chance = 1 / len(np.unique(labels)) if self.metric.is_macro else np.bincount(labels).max() / len(labels)
        clearly_above_chance = chance + 2 * np.sqrt(chance * (1 - chance) / len(labels))
        has_learnt = any(score > clearly_above_chance for score in scores)
        has_fallen = has_learnt and scores[-1] <= clearly_above_chance
        has_never_learnt = not has_learnt and len(scores) >= job.epochs and scores[-1] <= chance
        if not (has_fallen or has_never_learnt):
            return None
        guess = "guessing" if self.metric.is_macro else "always naming the commonest class"
        remedy = "Try another train.learning_rate"
        if job.loss.margin:
            remedy = "Lower loss.margin, or raise loss.args.beta_min"
        return (
            f"Validation {self.metric.label} {'fell to' if has_fallen else 'is still'} {scores[-1]:.1%} in epoch "
            f"{len(scores)}, hardly better than {guess} ({chance:.1%}). {remedy}."
        )
