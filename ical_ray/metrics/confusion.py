"""Whether classes at a smaller angle are confused more often, which is the ICAL paper's premise."""

from dataclasses import dataclass

import numpy as np

from ical_ray.metrics.angles import angle_matrix
from ical_ray.metrics.scores import confusion_matrix

FEWEST_CLASSES = 5  # ten pairs
MOST_CLASSES = 2000  # two million pairs


@dataclass(frozen=True)
class AngleAndConfusion:
    """Each pair of classes' angle and error rate, and Spearman's rank correlation between the two."""

    degrees: np.ndarray
    error_rates: np.ndarray  # the share of the two classes' rows that was predicted as the other one
    correlation: float


def angle_and_confusion(
    truth: np.ndarray, predicted: np.ndarray, class_vectors: np.ndarray
) -> AngleAndConfusion | None:
    """Relate angle to confusion over the commonest classes. Return None if they are too few, or if nothing varies."""
    rows = np.bincount(truth)
    classes = np.argsort(-rows, kind="stable")[: min(np.count_nonzero(rows), MOST_CLASSES)]
    if len(classes) < FEWEST_CLASSES:
        return None
    counts = confusion_matrix(truth, predicted, classes)
    first, second = np.triu_indices(len(classes), 1)
    degrees = angle_matrix(class_vectors[classes])[first, second]
    errors = counts[first, second] + counts[second, first]
    error_rates = errors / (rows[classes[first]] + rows[classes[second]])
    if not np.ptp(degrees) or not np.ptp(error_rates):
        return None
    correlation = np.corrcoef(_ranks(degrees), _ranks(error_rates))[0, 1]
    return AngleAndConfusion(degrees, error_rates, float(correlation))


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank, with the mean rank for ties. `scipy.stats` would take half a second to import."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (sizes.cumsum() - (sizes - 1) / 2)[groups]
