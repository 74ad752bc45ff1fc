"""What a model said of some rows, beside their labels. Every metric is computed from this."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ical_ray.metrics.average_precision import MapMethod


@dataclass(frozen=True)
class ClassCounts:
    """Rows by class, (R, K), in each of R resamples."""

    true_positives: np.ndarray
    predicted: np.ndarray
    positives: np.ndarray

    def f1(self) -> np.ndarray:
        """Return each class's F1, which is NaN if it has no row."""
        return ratio(2 * self.true_positives, np.where(self.positives, self.predicted + self.positives, 0))

    def precision(self) -> np.ndarray:
        return ratio(self.true_positives, self.predicted)

    def recall(self) -> np.ndarray:
        return ratio(self.true_positives, self.positives)


@dataclass(frozen=True)
class Outcomes:
    """Single-label arrays are (N,) of class numbers. Multi-label ones are (N, K), and a label of −1 is ignored."""

    labels: np.ndarray
    predicted: np.ndarray
    classes: int
    # Multi-label:
    scores: np.ndarray | None = None  # that rank each class's rows. −∞ where the model lacks the class.
    map_method: MapMethod = "all-points"

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> Self:
        scores = None if self.scores is None else self.scores[rows]
        return replace(self, labels=self.labels[rows], predicted=self.predicted[rows], scores=scores)

    def renumbered(self, numbers: np.ndarray, classes: int) -> Self:
        """Return them with the predictions among so many other classes, in whose numbers the labels are already.

        `numbers` has the new number of each present class. Where two get one number, either stands for both.
        """
        if self.scores is None:
            return replace(self, predicted=numbers[self.predicted], classes=classes)
        predicted = np.zeros((len(self), classes), dtype=bool)
        scores = np.full((len(self), classes), -np.inf)
        for old, new in enumerate(numbers):
            predicted[:, new] |= self.predicted[:, old]
            scores[:, new] = np.maximum(scores[:, new], self.scores[:, old])
        return replace(self, predicted=predicted, classes=classes, scores=scores)

    def is_right(self) -> np.ndarray:
        """Return whether each row's prediction is its label, or its whole set of labels."""
        if self.labels.ndim == 1:
            return self.predicted == self.labels
        return ((self.predicted == (self.labels == 1)) | (self.labels < 0)).all(axis=1)

    def class_counts(self, copies: np.ndarray | None = None) -> ClassCounts:
        """Count the rows of resamples, each of which holds each row so often (R, N); or else count these rows once."""
        copies = np.ones((1, len(self))) if copies is None else copies
        return ClassCounts(*(copies @ indicator for indicator in self._indicators))

    @cached_property
    def _indicators(self) -> list[Any]:
        """Sparse matrices (N, K) of the true positives, the predictions and the labels."""
        from scipy.sparse import csr_array  # slow to import

        if self.labels.ndim == 2:
            is_positive = self.labels == 1
            masks = [self.predicted & is_positive, self.predicted & (self.labels >= 0), is_positive]
            return [csr_array(mask, dtype=np.float64) for mask in masks]
        rows = np.arange(len(self))
        ones = np.ones(len(self))
        cells = [(ones * self.is_right(), self.labels), (ones, self.predicted), (ones, self.labels)]
        return [csr_array((values, (rows, classes)), shape=(len(self), self.classes)) for values, classes in cells]

    def commonest_class(self) -> int:
        return int(self.class_counts().positives.argmax())

    def always_naming(self, number: int) -> Self:
        """Return the outcomes of a model that gives every row this one class."""
        if self.scores is None:
            return replace(self, predicted=np.full(len(self), number))
        predicted = np.zeros_like(self.predicted)
        predicted[:, number] = True
        return replace(self, predicted=predicted, scores=np.zeros_like(self.scores))

    def stacked_on(self, other: Self) -> Self:
        """Return these rows and then the other model's. Scores become ranks, since each model has its own scale."""
        labels = np.concatenate([self.labels, other.labels])
        predicted = np.concatenate([self.predicted, other.predicted])
        if self.scores is None or other.scores is None:
            return replace(self, labels=labels, predicted=predicted)
        ranks = np.concatenate([_ranks(self.scores), _ranks(other.scores)])
        return replace(self, labels=labels, predicted=predicted, scores=ranks)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, and give NaN for 0 / 0."""
    with np.errstate(invalid="ignore"):
        return numerator / denominator


def _ranks(scores: np.ndarray) -> np.ndarray:
    """Return how many rows have a lower score in each class. −∞ stays as it is."""
    ranks = np.stack([np.searchsorted(np.sort(column), column) for column in scores.T], axis=1)
    return np.where(np.isneginf(scores), -np.inf, ranks)
