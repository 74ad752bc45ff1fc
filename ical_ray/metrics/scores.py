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


def pair_errors(truth: np.ndarray, predicted: np.ndarray) -> Counter[tuple[int, int]]:
    """The errors between each two classes, either way round."""
    pairs = np.sort(np.stack([truth, predicted], axis=1)[truth != predicted], axis=1)
    return Counter(sorted((first, second) for first, second in pairs.tolist()))


def most_confused(truth: np.ndarray, predicted: np.ndarray, count: int) -> list[tuple[int, int, int]]:
    """The pairs with the most errors, as (class, class, errors)."""
    return [(first, second, rows) for (first, second), rows in pair_errors(truth, predicted).most_common(count)]


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Counts of rows, by true and by predicted class, among `classes` alone and in their order."""
    place = np.full(max(truth.max(), predicted.max(), classes.max()) + 1, len(classes))
    place[classes] = np.arange(len(classes))
    counts = np.zeros((len(classes) + 1,) * 2, dtype=np.int64)
    np.add.at(counts, (place[truth], place[predicted]), 1)
    return counts[:-1, :-1]
