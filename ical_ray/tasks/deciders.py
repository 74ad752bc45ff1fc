"""From a trained model's logits (N, K) to its decisions. An exported model holds a copy, so this needs NumPy alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ical_ray.metrics.scores import softmax
from ical_ray.tasks.records import Decision


@dataclass(frozen=True)
class Decider(ABC):
    """Probabilities are made from `scale` · logits + `shift`."""

    classes: Sequence[str]
    scale: float
    shift: float

    def calibrated(self, logits: np.ndarray) -> np.ndarray:
        return self.scale * logits.astype(np.float64) + self.shift

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Return calibrated probabilities (N, K)."""

    @abstractmethod
    def decide(self, logits: np.ndarray) -> list[Decision]:
        """Return each row's prediction by name, with its confidence."""

    @abstractmethod
    def row_confidence(self, logits: np.ndarray) -> np.ndarray:
        """Return the calibrated probability (N,) that each row's whole prediction is right."""


@dataclass(frozen=True)
class SingleLabelDecider(Decider):
    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(self.calibrated(logits))

    def decide(self, logits: np.ndarray) -> list[Decision]:
        return [
            Decision(prediction=self.classes[row.argmax()], confidence=float(row.max()))
            for row in self.probabilities(logits)
        ]

    def row_confidence(self, logits: np.ndarray) -> np.ndarray:
        return self.probabilities(logits).max(axis=1)


@dataclass(frozen=True)
class MultiLabelDecider(Decider):
    thresholds: Sequence[float]  # log-odds, for each class

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):  # which gives the right probability, 0
            return 1 / (1 + np.exp(-self.calibrated(logits)))

    def predicted(self, logits: np.ndarray) -> np.ndarray:
        return logits >= np.array(self.thresholds)

    def decide(self, logits: np.ndarray) -> list[Decision]:
        """The surest label comes first."""
        decisions = []
        for scores, is_predicted in zip(logits, self.predicted(logits), strict=True):
            numbers = [number for number in np.argsort(-scores, kind="stable") if is_predicted[number]]
            names = [self.classes[number] for number in numbers]
            decisions.append(Decision(prediction=names, confidence=self.probabilities(scores[numbers]).tolist()))
        return decisions

    def row_confidence(self, logits: np.ndarray) -> np.ndarray:
        """Every class must be decided rightly, those that are left out too. They are taken as independent."""
        probabilities = self.probabilities(logits)
        return np.where(self.predicted(logits), probabilities, 1 - probabilities).prod(axis=1)


@dataclass(frozen=True)
class AcceptanceRule:
    """Which predictions are accepted. The fields are those of `Abstention`."""

    precision: float
    threshold: float | None
    rows_needed: int | None

    def accepts(self, confidence: np.ndarray) -> np.ndarray:
        """Return whether each row is accepted, given its `row_confidence`."""
        return confidence >= (np.inf if self.threshold is None else self.threshold)
