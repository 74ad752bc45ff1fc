"""One class for each row: how logits become decisions and scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ical_ray.config.job import Job
from ical_ray.metrics.angles import angle_degrees, min_angle_degrees
from ical_ray.metrics.calibration import softmax_scale
from ical_ray.metrics.scores import most_confused, precision_and_recall, softmax
from ical_ray.pipelines.model_config import Calibration, ModelConfig

CONFUSED_PAIRS = 5


@dataclass(frozen=True)
class SingleLabel:
    model_config: ModelConfig
    select_by = "val_accuracy"

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(self.model_config.calibration(logits))

    @staticmethod
    def predicted(logits: np.ndarray) -> np.ndarray:
        return logits.argmax(axis=1)

    @staticmethod
    def tolerance(labels: np.ndarray) -> float:
        return 0.0

    def decide(self, logits: np.ndarray) -> list[dict[str, Any]]:
        classes, rows = self.model_config.classes, self.probabilities(logits)
        return [{"prediction": classes[row.argmax()], "confidence": float(row.max())} for row in rows]

    def calibrated(self, logits: np.ndarray, labels: np.ndarray) -> ModelConfig:
        """With the temperature that suits these validation rows."""
        return self.model_config.model_copy(update={"calibration": Calibration(scale=softmax_scale(logits, labels))})

    def metrics(self, split: str, logits: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray) -> dict[str, Any]:
        return {
            f"{split}_accuracy": float((self.predicted(logits) == labels).mean()),
            f"{split}_rows": len(labels),
            "min_angle_degrees": min_angle_degrees(class_vectors),
        }

    def findings(self, logits: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray) -> dict[str, Any]:
        """What `train` and `evaluate` say about the test rows."""
        called, names = self.predicted(logits), self.model_config.classes
        rows = np.bincount(labels, minlength=len(names)).tolist()
        return {
            "metrics": self.metrics("test", logits, labels, class_vectors),
            "confused": [
                {"classes": [names[a], names[b]], "errors": errors, "angle_degrees": angle_degrees(class_vectors, a, b)}
                for a, b, errors in most_confused(labels, called, CONFUSED_PAIRS)
            ],
            "classes": {
                name: {"rows": count, "precision": precision, "recall": recall}
                for name, count, (precision, recall) in zip(
                    names, rows, precision_and_recall(labels, called, len(names)), strict=True
                )
            },
        }

    @staticmethod
    def warning(history: Sequence[dict[str, Any]], labels: np.ndarray, job: Job) -> str | None:
        """A model can fall to predicting one class while its loss stays finite. A slow start is no such fall."""
        scores, chance = [record["val_accuracy"] for record in history], np.bincount(labels).max() / len(labels)
        clearly_above = chance + 2 * np.sqrt(chance * (1 - chance) / len(labels))
        has_learnt = any(score > clearly_above for score in scores)
        if not scores or scores[-1] > (clearly_above if has_learnt else chance):
            return None
        if not has_learnt and len(scores) < job.epochs:
            return None
        remedy = (
            "Lower loss.margin, or raise loss.args.beta_min" if job.loss.margin else "Try another train.learning_rate"
        )
        return (
            f"Validation accuracy {'fell to' if has_learnt else 'is still'} {scores[-1]:.1%} in epoch "
            f"{len(scores)}, hardly better than always naming the commonest class ({chance:.1%}). {remedy}."
        )
