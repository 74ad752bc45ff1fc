"""Multi-label thresholds. Arrays are (N, K). In `truth`, 1 is a positive, 0 a negative and −1 neither."""

import numpy as np

POSITIVES_FOR_OWN_THRESHOLD = 10


def best_thresholds(scores: np.ndarray, truth: np.ndarray, shrinkage: int = 0) -> np.ndarray:
    """Return the thresholds (K,) with the highest F1.

    One fitted to a few positives is noise. So rare classes share one, and another class's is drawn to the best for
    all classes together, as if `shrinkage` more of its positives had chosen that.
    """
    positives = (truth == 1).sum(axis=0)
    is_rare = positives < POSITIVES_FOR_OWN_THRESHOLD
    # If even together the rare classes have too few positives, their threshold is fitted to all classes.
    pooled = is_rare if positives[is_rare].sum() >= POSITIVES_FOR_OWN_THRESHOLD else np.ones_like(is_rare)
    shared = _best_threshold(scores[:, pooled], truth[:, pooled])
    thresholds = np.full(len(positives), shared)
    overall = _best_threshold(scores, truth) if shrinkage else 0.0
    for number in np.flatnonzero(~is_rare):
        fitted = _best_threshold(scores[:, number], truth[:, number])
        thresholds[number] = fitted + (overall - fitted) * shrinkage / (positives[number] + shrinkage)
    return thresholds


def _best_threshold(scores: np.ndarray, truth: np.ndarray) -> float:
    """Return the threshold with the highest F1, midway between the lowest score that it accepts and the next."""
    is_known = truth >= 0
    # The scores are negated, so that their distinct levels run from the best down.
    levels, level_of_row = np.unique(-scores[is_known].astype(np.float64), return_inverse=True)
    true_positives = np.bincount(level_of_row, truth[is_known]).cumsum()
    predicted_positives = np.bincount(level_of_row).cumsum()
    half_f1 = true_positives / (predicted_positives + true_positives[-1])
    best = int(half_f1.argmax())
    levels = np.append(levels, levels[-1] + 1)  # so that the last has a next one too
    return -float(levels[best : best + 2].mean())
