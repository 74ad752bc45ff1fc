"""One class for each row: how logits become decisions and scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ical_ray.analysis.angles import angle_degrees, min_angle_degrees
from ical_ray.analysis.scores import most_confused, precision_and_recall, softmax
from ical_ray.config.job import Job

SELECT_BY, JUDGE_BY = "val_accuracy", "test_accuracy"
CONFUSED_PAIRS = 5


def probabilities(logits: np.ndarray) -> np.ndarray:
    return softmax(logits.astype(np.float64))


def predicted(logits: np.ndarray) -> np.ndarray:
    return logits.argmax(axis=1)


def decide(logits: np.ndarray, classes: Sequence[str]) -> list[dict[str, Any]]:
    return [{"prediction": classes[row.argmax()], "confidence": float(row.max())} for row in probabilities(logits)]


def metrics(split: str, logits: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray) -> dict[str, Any]:
    return {
        f"{split}_accuracy": float((predicted(logits) == labels).mean()),
        f"{split}_rows": len(labels),
        "min_angle_degrees": min_angle_degrees(class_vectors),
    }


def findings(
    logits: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray, classes: Sequence[str]
) -> dict[str, Any]:
    """What `train` and `evaluate` say about the test rows."""
    called = predicted(logits)
    rows = np.bincount(labels, minlength=len(classes)).tolist()
    return {
        "metrics": metrics("test", logits, labels, class_vectors),
        "confused": [
            {"classes": [classes[a], classes[b]], "errors": errors, "angle_degrees": angle_degrees(class_vectors, a, b)}
            for a, b, errors in most_confused(labels, called, CONFUSED_PAIRS)
        ],
        "classes": {
            name: {"rows": count, "precision": precision, "recall": recall}
            for name, count, (precision, recall) in zip(
                classes, rows, precision_and_recall(labels, called, len(classes)), strict=True
            )
        },
    }


def collapse_warning(history: Sequence[dict[str, Any]], labels: np.ndarray, job: Job, finished: bool) -> str | None:
    """A model can fall to predicting one class while its loss stays finite. A slow start is no such fall."""
    chance = np.bincount(labels).max() / len(labels)
    clearly_above = chance + 2 * np.sqrt(chance * (1 - chance) / len(labels))
    has_learnt = any(record[SELECT_BY] > clearly_above for record in history)
    if not history or history[-1][SELECT_BY] > (clearly_above if has_learnt else chance):
        return None
    if not (has_learnt or finished):
        return None
    remedy = "Lower loss.margin, or raise loss.args.beta_min" if job.loss.margin else "Try another train.learning_rate"
    return (
        f"Validation accuracy {'fell to' if has_learnt else 'is still'} {history[-1][SELECT_BY]:.1%} in epoch "
        f"{len(history)}, hardly better than always naming the commonest class ({chance:.1%}). {remedy}."
    )
