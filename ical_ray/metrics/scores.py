"""Scores of single-label predictions. `truth` and `predicted` hold class numbers."""

from collections import Counter

import numpy as np


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def pair_errors(truth: np.ndarray, predicted: np.ndarray) -> Counter[tuple[int, int]]:
    """Count the errors between each two classes, either way round."""
    errors = np.stack([truth, predicted], axis=1)[truth != predicted]
    pairs = np.sort(errors, axis=1)
    return Counter(sorted((first, second) for first, second in pairs.tolist()))


def most_confused(truth: np.ndarray, predicted: np.ndarray, count: int) -> list[tuple[int, int, int]]:
    """Return the pairs with the most errors, as (class, class, errors)."""
    return [(first, second, rows) for (first, second), rows in pair_errors(truth, predicted).most_common(count)]


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Count the rows by true and by predicted class, among `classes` alone and in their order."""
    # All other classes are counted in one last row and column, which are then dropped.
    other = len(classes)
    index_of = np.full(max(truth.max(), predicted.max(), classes.max()) + 1, other)
    index_of[classes] = np.arange(len(classes))
    counts = np.zeros((other + 1, other + 1), dtype=np.int64)
    np.add.at(counts, (index_of[truth], index_of[predicted]), 1)
    return counts[:other, :other]
