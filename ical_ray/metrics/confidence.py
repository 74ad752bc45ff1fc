"""How far confidences can be trusted: the precision of the surest predictions, and their calibration."""

from dataclasses import dataclass

import numpy as np

BINS = 10


@dataclass(frozen=True)
class PrecisionCurve:
    """What each threshold accepts, from the highest down. Every field is (T,)."""

    thresholds: np.ndarray  # the least confidence that is accepted
    shares: np.ndarray  # of the rows
    precisions: np.ndarray


@dataclass(frozen=True)
class Reliability:
    """Probabilities against what came true, in the bins of equal width that hold any."""

    counts: np.ndarray
    probabilities: np.ndarray  # each bin's mean
    frequencies: np.ndarray  # the share that came true
    error: float  # the expected calibration error: the mean gap between the two, weighted by the counts
    error_by_chance: float  # that exact probabilities would show on average, on so many independent rows


def precision_curve(confidence: np.ndarray, is_right: np.ndarray) -> PrecisionCurve:
    """Return the precision at each threshold. Rows of equal confidence are accepted together."""
    negated, places, counts = np.unique(-confidence, return_inverse=True, return_counts=True)
    accepted = counts.cumsum()
    right = np.bincount(places, is_right).cumsum()
    return PrecisionCurve(-negated, accepted / len(confidence), right / accepted)


def reliability(probabilities: np.ndarray, came_true: np.ndarray) -> Reliability:
    """Bin the probabilities (N,), and compare each bin's mean with the share of it that came true."""
    bins = np.minimum((probabilities * BINS).astype(np.int64), BINS - 1)
    counts = np.bincount(bins)
    is_used = counts > 0
    expected = np.bincount(bins, probabilities)[is_used]
    observed = np.bincount(bins, came_true)[is_used]
    variances = np.bincount(bins, probabilities * (1 - probabilities))[is_used]
    # A normal variable lies √(2/π) standard deviations from its mean, on average.
    gaps_by_chance = np.sqrt(2 / np.pi * variances)
    return Reliability(
        counts=counts[is_used],
        probabilities=expected / counts[is_used],
        frequencies=observed / counts[is_used],
        error=float(np.abs(observed - expected).sum() / len(bins)),
        error_by_chance=float(gaps_by_chance.sum() / len(bins)),
    )
