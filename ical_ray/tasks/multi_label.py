"""Any number of labels for each row. The logits are each class's log-odds, whatever the loss."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pyarrow as pa

from ical_ray.config.job import Job
from ical_ray.data.dataset import ABSENT, PRESENT, UNSURE, Dataset
from ical_ray.errors import JobError
from ical_ray.metrics.average_precision import MapMethod, average_precisions
from ical_ray.metrics.calibration import sigmoid_scale_and_shift
from ical_ray.metrics.outcomes import Outcomes
from ical_ray.metrics.resampling import Groups
from ical_ray.metrics.thresholds import best_thresholds
from ical_ray.tasks.base import Task, known_classes, or_none
from ical_ray.tasks.config import Calibration, MultiLabelSettings, TaskConfig
from ical_ray.tasks.deciders import MultiLabelDecider
from ical_ray.tasks.metrics import mean_average_precision, score_in
from ical_ray.tasks.records import EpochRecord, Evaluation
from ical_ray.tasks.uncertainty import score_interval

RANDOM_RANKINGS = 20
THRESHOLD_SHRINKAGE = 30
MAP_METHODS: dict[MapMethod, str] = {"11-point": "11_point", "all-points": "all_points"}  # with their names in keys


class MultiLabel(Task):
    name = "multi-label"
    description = "any number of labels for each row"
    table_advice = "Set data.label_separator."
    default_loss = "binary-cross-entropy"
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

    def with_classes(self, names: Sequence[str]) -> Self:
        by_name = dict(zip(self.config.classes, self.settings.thresholds, strict=True))
        thresholds = [by_name.get(name, 0.0) for name in names]
        settings = self.settings.model_copy(update={"thresholds": thresholds})
        return super().with_classes(names).with_config(label_sets=settings)

    def among_classes(self, outcomes: Outcomes, is_wanted: np.ndarray) -> tuple[Outcomes, np.ndarray]:
        labels = np.where(is_wanted, outcomes.labels, np.int8(UNSURE))
        return replace(outcomes, labels=labels), np.arange(len(outcomes))

    @property
    def decider(self) -> MultiLabelDecider:
        calibration = self.config.calibration
        return MultiLabelDecider(self.config.classes, calibration.scale, calibration.shift, self.settings.thresholds)

    def predicted(self, logits: np.ndarray) -> np.ndarray:
        return self.decider.predicted(logits)

    def fit_calibration(self, logits: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        """The thresholds with the best F1, and Platt scaling."""
        is_known = known_classes(logits)
        scale, shift = sigmoid_scale_and_shift(logits[:, is_known], labels[:, is_known])
        return {
            "label_sets": self._with_thresholds(logits, labels),
            "calibration": Calibration(scale=scale, shift=shift),
        }

    def _with_thresholds(self, logits: np.ndarray, labels: np.ndarray) -> MultiLabelSettings:
        is_known = known_classes(logits)
        thresholds = np.zeros(len(is_known))
        shrinkage = self.settings.threshold_shrinkage
        thresholds[is_known] = best_thresholds(logits[:, is_known], labels[:, is_known], shrinkage)
        return self.settings.model_copy(update={"thresholds": thresholds.tolist()})

    def outcomes(self, logits: np.ndarray, labels: np.ndarray) -> Outcomes:
        scores = np.where(known_classes(logits), logits, -np.inf)
        return Outcomes(labels, self.predicted(logits), logits.shape[1], scores, self.settings.map_method)

    def validation_outcomes(self, logits: np.ndarray, labels: np.ndarray) -> Outcomes:
        if self.metric is mean_average_precision:  # which looks at no threshold, and is scored in every epoch
            settings = self.settings.model_copy(update={"thresholds": [0.0] * logits.shape[1]})
        else:
            settings = self._with_thresholds(logits, labels)
        return self.with_config(label_sets=settings).outcomes(logits, labels)

    def evaluate(self, outcomes: Outcomes, group_ids: np.ndarray, class_vectors: np.ndarray) -> Evaluation:
        """It adds both forms of AP, and each class's threshold."""
        assert outcomes.scores is not None
        evaluation = super().evaluate(outcomes, group_ids, class_vectors)
        metrics = cast(dict[str, Any], evaluation["metrics"])
        metrics["map_method"] = outcomes.map_method
        by_class = {
            "threshold": np.where(self.is_trained, self.probabilities(np.array(self.settings.thresholds)), np.nan)
        }
        for method, suffix in MAP_METHODS.items():
            by_method = replace(outcomes, map_method=method)
            interval = metrics["test_map_interval"]
            if method != outcomes.map_method:
                interval = score_interval(mean_average_precision, by_method, Groups(group_ids))
            metrics[f"test_map_{suffix}"] = mean_average_precision(by_method)
            metrics[f"test_map_{suffix}_interval"] = interval
            by_class[f"ap_{suffix}"] = average_precisions(outcomes.scores, outcomes.labels, method)
        by_class["ap"] = by_class[f"ap_{MAP_METHODS[outcomes.map_method]}"]
        for number, scores in enumerate(evaluation["classes"].values()):
            cast(dict[str, Any], scores).update({key: or_none(values[number]) for key, values in by_class.items()})
        return evaluation

    def learning_warning(self, history: Sequence[EpochRecord], labels: np.ndarray, job: Job) -> str | None:
        """On few rows, random scores reach a fair mAP."""
        if len(history) < job.epochs:
            return None
        rankings = np.random.default_rng(0).random((RANDOM_RANKINGS, *labels.shape))
        chance = max(self.validation_score(ranking, labels) or 0.0 for ranking in rankings)
        best = max(score_in(record, "val") for record in history[-job.train.epochs :])
        if chance == 1 or best > chance:
            return None
        return (
            f"Validation {self.metric.label} reached only {best:.1%}, and random scores reach {chance:.1%} on these "
            "rows. Try a pretrained backbone, more epochs or another train.learning_rate."
        )
