"""Scores of single-label predictions. `truth` and `predicted` hold class numbers."""

from collections import Counter

import numpy as np


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def precision_and_recall(
    truth: np.ndarray, predicted: np.ndarray, classes: int
) -> list[tuple[float | None, float | None]]:
    """For each class. Precision is unknown if the class is never predicted, and recall if it has no row."""
    hits, called, present = (
        np.bincount(a, minlength=classes).tolist() for a in (truth[truth == predicted], predicted, truth)
    )
    return [(h / c if c else None, h / p if p else None) for h, c, p in zip(hits, called, present, strict=True)]


def most_confused(truth: np.ndarray, predicted: np.ndarray, count: int) -> list[tuple[int, int, int]]:
    """The pairs of classes with the most errors between them, either way round, as (class, class, errors)."""
    pairs = np.sort(np.stack([truth, predicted], axis=1)[truth != predicted], axis=1)
    errors = Counter(sorted(map(tuple, pairs.tolist())))
    return [(first, second, rows) for (first, second), rows in errors.most_common(count)]
