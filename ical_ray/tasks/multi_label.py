"""Any number of labels for each row. The logits are each class's log-odds, whatever the loss."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from ical_ray.config.job import Job
from ical_ray.data.dataset import ABSENT, PRESENT, Dataset
from ical_ray.errors import JobError
from ical_ray.metrics.average_precision import average_precisions
from ical_ray.metrics.calibration import sigmoid_scale_and_shift
from ical_ray.metrics.thresholds import best_thresholds, f1_scores
from ical_ray.tasks.base import Task
from ical_ray.tasks.config import Calibration, MultiLabelSettings, TaskConfig
from ical_ray.tasks.metrics import mean_average_precision, score_in
from ical_ray.tasks.records import ClassScores, Decision, EpochRecord, Evaluation

RANDOM_RANKINGS = 20
THRESHOLD_SHRINKAGE = 30


class MultiLabel(Task):
    name = "multi-label"
    description = "any number of labels for each row"
    table_advice = "Set data.label_separator."
    default_loss = "binary-cross-entropy"
    metric = mean_average_precision
    has_noisy_peaks = True
    has_class_ap = True
    output_fields: ClassVar = [
        pa.field("prediction", pa.list_(pa.string())),
        pa.field("confidence", pa.list_(pa.float64())),
    ]

    @classmethod
    def initial_config(cls, dataset: Dataset, classes_compete: bool, has_first_rules: bool = False) -> TaskConfig:
        settings = MultiLabelSettings(
            classes_compete=classes_compete,
            map_method=dataset.map_method,
            threshold_shrinkage=0 if has_first_rules else THRESHOLD_SHRINKAGE,
        )
        return TaskConfig(task=cls.name, classes=dataset.classes, label_sets=settings)

    @classmethod
    def check(cls, job: Job) -> None:
        if job.loss.class_weights != "equal":
            raise JobError("loss.class_weights is for rows of one label. For rare labels, try loss.name=asymmetric.")

    @property
    def settings(self) -> MultiLabelSettings:
        assert self.config.label_sets
        return self.config.label_sets

    @staticmethod
    def targets(labels: np.ndarray) -> np.ndarray:
        return labels == PRESENT

    @staticmethod
    def positives(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, classes = np.nonzero(labels == PRESENT)
        return rows, classes

    def renumbered(self, labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        is_known = numbers >= 0
        renumbered = np.full((len(labels), len(self.config.classes)), ABSENT, dtype=np.int8)
        renumbered[:, numbers[is_known]] = labels[:, is_known]
        return renumbered

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        from scipy.special import expit  # slow to import

        return expit(self.config.calibration(logits))

    def predicted(self, logits: np.ndarray) -> np.ndarray:
        return logits >= np.array(self.settings.thresholds)

    def decide(self, logits: np.ndarray) -> list[Decision]:
        """The surest label comes first."""
        decisions = []
        for scores, is_predicted in zip(logits, self.predicted(logits), strict=True):
            numbers = [number for number in np.argsort(-scores, kind="stable") if is_predicted[number]]
            names = [self.config.classes[number] for number in numbers]
            decisions.append(Decision(prediction=names, confidence=self.probabilities(scores[numbers]).tolist()))
        return decisions

    def fit_calibration(self, logits: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        """The thresholds with the best F1, and Platt scaling."""
        thresholds = best_thresholds(logits, labels, self.settings.threshold_shrinkage).tolist()
        scale, shift = sigmoid_scale_and_shift(logits, labels)
        return {
            "label_sets": self.settings.model_copy(update={"thresholds": thresholds}),
            "calibration": Calibration(scale=scale, shift=shift),
        }

    def evaluate(
        self, logits: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray, predicted: np.ndarray | None = None
    ) -> Evaluation:
        ap_11_point = average_precisions(logits, labels, "11-point")
        ap_all_points = average_precisions(logits, labels, "all-points")
        ap = ap_11_point if self.settings.map_method == "11-point" else ap_all_points
        f1 = f1_scores(self.predicted(logits) if predicted is None else predicted, labels)
        thresholds = self.probabilities(np.array(self.settings.thresholds))
        counts = self.class_counts(labels)
        classes = {
            name: ClassScores(
                rows=int(counts[number]),
                ap=_or_none(ap[number]),
                ap_11_point=_or_none(ap_11_point[number]),
                ap_all_points=_or_none(ap_all_points[number]),
                precision=_or_none(f1.precision[number]),
                recall=_or_none(f1.recall[number]),
                threshold=_or_none(thresholds[number]),
            )
            for number, name in enumerate(self.config.classes)
        }
        metrics = self.metrics("test", logits, labels, class_vectors)
        metrics["map_method"] = self.settings.map_method
        metrics["test_map_11_point"] = _mean(ap_11_point)
        metrics["test_map_all_points"] = _mean(ap_all_points)
        metrics["test_micro_f1"] = _or_none(f1.micro)
        metrics["test_macro_f1"] = _mean(f1.each)
        metrics["classes_left_out"] = [name for name, scores in classes.items() if not scores["rows"]]
        return Evaluation(metrics=metrics, confused=[], classes=classes)

    def learning_warning(self, history: Sequence[EpochRecord], labels: np.ndarray, job: Job) -> str | None:
        """On few rows, random scores reach a fair mAP."""
        if len(history) < job.epochs:
            return None
        rankings = np.random.default_rng(0).random((RANDOM_RANKINGS, *labels.shape))
        chance = max(self.metric(self, ranking, labels) or 0.0 for ranking in rankings)
        best = max(score_in(record, "val") for record in history[-job.train.epochs :])
        if chance == 1 or best > chance:
            return None
        return (
            f"Validation {self.metric.label} reached only {best:.1%}, and random scores reach {chance:.1%} on these "
            "rows. Try a pretrained backbone, more epochs or another train.learning_rate."
        )


def _or_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _mean(values: np.ndarray) -> float | None:
    """Return the mean of the values that are not NaN."""
    return None if np.isnan(values).all() else float(np.nanmean(values))
