"""Any number of labels for each row: how scores become label sets and figures. The scores are log-odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from ical_ray.config.job import Job
from ical_ray.data.dataset import PRESENT
from ical_ray.metrics.angles import min_angle_degrees
from ical_ray.metrics.average_precision import MapMethod, average_precisions
from ical_ray.metrics.calibration import sigmoid_scale_and_shift
from ical_ray.metrics.thresholds import best_thresholds, f1_scores
from ical_ray.pipelines.model_config import Calibration, LabelSets, ModelConfig

RANDOM_RANKINGS = 20


@dataclass(frozen=True)
class MultiLabel:
    model_config: ModelConfig
    settings: LabelSets
    select_by = "val_map"

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return expit(self.model_config.calibration(logits))

    def predicted(self, logits: np.ndarray) -> np.ndarray:
        return logits >= np.array(self.settings.thresholds)

    @staticmethod
    def tolerance(labels: np.ndarray) -> float:
        """How far an earlier epoch's mAP on these rows must lead, to be kept. With few labels, most peaks are luck."""
        return 0.25 / float(np.sqrt((labels == PRESENT).sum()))

    def decide(self, logits: np.ndarray) -> list[dict[str, Any]]:
        """The surest label first."""
        decisions = []
        for scores, called in zip(logits, self.predicted(logits), strict=True):
            numbers = [number for number in np.argsort(-scores, kind="stable") if called[number]]
            names = [self.model_config.classes[number] for number in numbers]
            decisions.append({"prediction": names, "confidence": self.probabilities(scores[numbers]).tolist()})
        return decisions

    def calibrated(self, logits: np.ndarray, labels: np.ndarray) -> ModelConfig:
        """With the thresholds and the confidences that suit these validation rows."""
        settings = self.settings.model_copy(update={"thresholds": best_thresholds(logits, labels).tolist()})
        scale, shift = sigmoid_scale_and_shift(logits, labels)
        calibration = Calibration(scale=scale, shift=shift)
        return self.model_config.model_copy(update={"label_sets": settings, "calibration": calibration})

    def metrics(self, split: str, logits: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray) -> dict[str, Any]:
        return {
            f"{split}_map": _mean(average_precisions(logits, labels, self.settings.map_method)),
            f"{split}_rows": len(labels),
            "min_angle_degrees": min_angle_degrees(class_vectors),
        }

    def findings(self, logits: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray) -> dict[str, Any]:
        """What `train` and `evaluate` say about the test rows."""
        methods: dict[str, MapMethod] = {"11_point": "11-point", "all_points": "all-points"}
        aps = {key: average_precisions(logits, labels, method) for key, method in methods.items()}
        scores, rows = f1_scores(self.predicted(logits), labels), (labels == PRESENT).sum(axis=0)
        columns = {
            "ap": aps[self.settings.map_method.replace("-", "_")],
            **{f"ap_{key}": values for key, values in aps.items()},
            "precision": scores.precision,
            "recall": scores.recall,
            "threshold": self.probabilities(np.array(self.settings.thresholds)),
        }
        classes = {
            name: {"rows": int(rows[number])} | {key: _known(values[number]) for key, values in columns.items()}
            for number, name in enumerate(self.model_config.classes)
        }
        metrics = self.metrics("test", logits, labels, class_vectors) | {
            "map_method": self.settings.map_method,
            **{f"test_map_{key}": _mean(values) for key, values in aps.items()},
            "test_micro_f1": _known(scores.micro),
            "test_macro_f1": _mean(scores.each),
            "classes_left_out": [name for name, own in classes.items() if not own["rows"]],
        }
        return {"metrics": metrics, "confused": [], "classes": classes}

    def warning(self, history: Sequence[dict[str, Any]], labels: np.ndarray, job: Job) -> str | None:
        """On few rows, random scores reach a fair mAP."""
        if len(history) < job.epochs:
            return None
        rankings = np.random.default_rng(0).random((RANDOM_RANKINGS, *labels.shape))
        chance = max(np.nanmean(average_precisions(own, labels, self.settings.map_method)) for own in rankings)
        if chance == 1 or (best := max(record[self.select_by] for record in history[-job.train.epochs :])) > chance:
            return None
        return (
            f"Validation mAP reached only {best:.1%}, and random scores reach {chance:.1%} on these rows. "
            "Try a pretrained backbone, more epochs or another train.learning_rate."
        )


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _mean(values: np.ndarray) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))
