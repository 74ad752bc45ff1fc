"""Confidence intervals for the difference between two arms that were trained and scored on the same rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Verdict = Literal["better", "worse", "inconclusive"]
CONFIDENCE = 0.95
RESAMPLES = 400


@dataclass(frozen=True)
class Difference:
    """An arm's mean score minus the baseline's. Without a `variance`, nothing is known of its noise."""

    mean: float
    variance: float | None = None
    degrees_of_freedom: float = 1.0

    def interval(self, comparisons: int = 1) -> tuple[float, float] | None:
        """Return Student's interval, widened so that `comparisons` such intervals hold together (Bonferroni)."""
        from scipy.special import stdtrit

        if self.variance is None:
            return None
        quantile = stdtrit(self.degrees_of_freedom, 1 - (1 - CONFIDENCE) / (2 * comparisons))
        half = float(quantile * np.sqrt(self.variance))
        # Rounded, so that the residue of summing equal scores in another order is no difference.
        return round(self.mean - half, 12), round(self.mean + half, 12)


def verdict(interval: tuple[float, float] | None) -> Verdict:
    if interval is None or interval[0] <= 0 <= interval[1]:
        return "inconclusive"
    return "better" if interval[0] > 0 else "worse"


def over_folds(differences: np.ndarray, rows: int) -> Difference:
    """Summarise the differences (k folds, n seeds), with Nadeau and Bengio's variance (1/k + 1/(k − 1)) · s².

    The second term is there because the folds' training sets overlap, so that their differences vary too little.
    Scores on a fold's `rows` move in steps, so folds can tie by chance. Lest a tie pass for certainty, s² is at least
    that of folds of which one is half a step off.
    """
    by_fold = differences.mean(axis=1)
    k = len(differences)
    half_step = 0.5 / (rows * differences.shape[1]) if by_fold.any() else 0.0
    spread = max(float(by_fold.var(ddof=1)), half_step**2 / k)
    return Difference(float(by_fold.mean()), (1 / k + 1 / (k - 1)) * spread, k - 1)


def over_seeds(differences: np.ndarray) -> Difference:
    """Summarise the differences (n seeds, N test rows) on one split, with the noise of the seeds and of the rows.

    The first is s²/n. The second is the variance of a paired bootstrap over rows, which for a mean is known exactly,
    so nothing is drawn.
    """
    rows = differences.shape[1]
    return with_both_noises(differences.mean(axis=1), differences.mean(axis=0).var() / rows, rows)


def resamples(rows: int) -> np.ndarray:
    """Return how often each of a fixed set of bootstrap samples holds each row: (RESAMPLES, rows)."""
    return np.random.default_rng(0).multinomial(rows, np.full(rows, 1 / rows), RESAMPLES).astype(np.int32)


def with_both_noises(by_seed: np.ndarray, of_rows: float, rows: int) -> Difference:
    """Summarise each seed's difference, given the variance `of_rows` of their mean over samples of test rows.

    The degrees of freedom are Satterthwaite's.
    """
    seeds = len(by_seed)
    mean = float(by_seed.mean())
    if seeds < 2 or rows < 2:
        return Difference(mean)
    of_seeds = by_seed.var(ddof=1) / seeds
    variance = float(of_seeds + of_rows)
    if not variance:
        return Difference(mean, 0.0)
    degrees_of_freedom = variance**2 / (of_seeds**2 / (seeds - 1) + of_rows**2 / (rows - 1))
    return Difference(mean, variance, degrees_of_freedom)
