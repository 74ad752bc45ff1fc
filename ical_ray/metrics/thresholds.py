"""Thresholds and F1 for label sets. Arrays are (N, K). In `truth`, 1 is a positive, 0 a negative and −1 neither."""

from dataclasses import dataclass

import numpy as np

POSITIVES_FOR_OWN_THRESHOLD = 10


@dataclass(frozen=True)
class F1:
    """What is unknown is NaN. A class without a positive has no F1, and no part in `micro`."""

    precision: np.ndarray
    recall: np.ndarray
    each: np.ndarray
    micro: float


def f1_scores(called: np.ndarray, truth: np.ndarray) -> F1:
    hits, calls, positives = (
        counted.sum(axis=0) for counted in (called & (truth == 1), called & (truth >= 0), truth == 1)
    )
    both = np.where(positives, calls + positives, 0)
    with np.errstate(invalid="ignore"):
        return F1(hits / calls, hits / positives, 2 * hits / both, 2 * hits.sum() / both.sum())


def best_thresholds(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(K,): the cuts with the highest F1. A cut fitted to a few positives is noise, so rare classes share one."""
    rare = (truth == 1).sum(axis=0) < POSITIVES_FOR_OWN_THRESHOLD
    pooled = rare if (truth[:, rare] == 1).sum() >= POSITIVES_FOR_OWN_THRESHOLD else np.ones_like(rare)
    shared = _best_cut(scores[:, pooled], truth[:, pooled])
    return np.array([shared if rare[k] else _best_cut(scores[:, k], truth[:, k]) for k in range(len(rare))])


def _best_cut(scores: np.ndarray, truth: np.ndarray) -> float:
    """Midway between the last score that is called and the next."""
    levels, level_of = np.unique(-scores[truth >= 0].astype(np.float64), return_inverse=True)
    hits, calls = np.bincount(level_of, truth[truth >= 0]).cumsum(), np.bincount(level_of).cumsum()
    best = int((hits / (calls + hits[-1])).argmax())
    return -float(np.append(levels, levels[-1] + 1)[best : best + 2].mean())
