"""One class for each row."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from ical_ray.config.job import Job
from ical_ray.data.dataset import Dataset
from ical_ray.metrics.angles import angle_degrees
from ical_ray.metrics.calibration import softmax_scale
from ical_ray.metrics.scores import most_confused, precision_and_recall, softmax
from ical_ray.tasks.base import Task
from ical_ray.tasks.config import Calibration, TaskConfig
from ical_ray.tasks.metrics import accuracy, score_in
from ical_ray.tasks.records import ClassScores, ConfusedPair, Decision, EpochRecord, Evaluation

CONFUSED_PAIRS = 5


class SingleLabel(Task):
    name = "single-label"
    description = "one label for each row"
    default_loss = "softmax"
    metric = accuracy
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

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(self.config.calibration(logits))

    @staticmethod
    def predicted(logits: np.ndarray) -> np.ndarray:
        return logits.argmax(axis=1)

    def decide(self, logits: np.ndarray) -> list[Decision]:
        return [
            Decision(prediction=self.config.classes[row.argmax()], confidence=float(row.max()))
            for row in self.probabilities(logits)
        ]

    def fit_calibration(self, logits: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        """Temperature scaling."""
        return {"calibration": Calibration(scale=softmax_scale(logits, labels))}

    def evaluate(
        self, logits: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray, predicted: np.ndarray | None = None
    ) -> Evaluation:
        names = self.config.classes
        predicted = self.predicted(logits) if predicted is None else predicted
        confused = [
            ConfusedPair(classes=[names[a], names[b]], errors=errors, angle_degrees=angle_degrees(class_vectors, a, b))
            for a, b, errors in most_confused(labels, predicted, CONFUSED_PAIRS)
        ]
        counts = self.class_counts(labels).tolist()
        classes = {
            names[number]: ClassScores(rows=counts[number], precision=precision, recall=recall)
            for number, (precision, recall) in enumerate(precision_and_recall(labels, predicted, len(names)))
        }
        metrics = self.metrics("test", logits, labels, class_vectors)
        return Evaluation(metrics=metrics, confused=confused, classes=classes)

    def snapshot(self, logits: np.ndarray) -> dict[str, np.ndarray]:
        return {"predicted": self.predicted(logits)}

    def learning_warning(self, history: Sequence[EpochRecord], labels: np.ndarray, job: Job) -> str | None:
        """A model can fall to predicting one class while its loss stays finite. A slow start is no such fall."""
        scores = [score_in(record, "val") for record in history]
        chance = np.bincount(labels).max() / len(labels)
        clearly_above_chance = chance + 2 * np.sqrt(chance * (1 - chance) / len(labels))
        has_learnt = any(score > clearly_above_chance for score in scores)
        has_fallen = has_learnt and scores[-1] <= clearly_above_chance
        has_never_learnt = not has_learnt and len(scores) >= job.epochs and scores[-1] <= chance
        if not (has_fallen or has_never_learnt):
            return None
        remedy = "Try another train.learning_rate"
        if job.loss.margin:
            remedy = "Lower loss.margin, or raise loss.args.beta_min"
        return (
            f"Validation accuracy {'fell to' if has_fallen else 'is still'} {scores[-1]:.1%} in epoch "
            f"{len(scores)}, hardly better than always naming the commonest class ({chance:.1%}). {remedy}."
        )
