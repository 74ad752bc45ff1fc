"""Confidence intervals for the difference between two models that were scored on the same rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Verdict = Literal["better", "worse", "inconclusive"]
CONFIDENCE = 0.95


@dataclass(frozen=True)
class RowNoise:
    """The variance that a difference between two models gets from the rows that they happen to be scored on."""

    variance: float  # over bootstrap samples of the rows
    null_variance: float  # if the models were equally good: over swaps of their answers, as in McNemar's test
    degrees_of_freedom: float


@dataclass(frozen=True)
class Difference:
    """A model's score minus another's, so from −1 to 1. Without a `variance`, nothing is known of its noise."""

    mean: float
    variance: float | None = None
    degrees_of_freedom: float = 1.0
    null_variance: float = 0.0  # if the true difference were zero

    def interval(self, comparisons: int = 1) -> tuple[float, float] | None:
        """Return Student's interval, widened so that `comparisons` such intervals hold together (Bonferroni).

        A few rows that all go one way have little variance, and prove nothing. So the variance that counts is that at
        the interval's end: `variance` at the mean, rising with the square of the distance to `null_variance` at zero.
        """
        from scipy.special import stdtrit

        if self.variance is None:
            return None
        quantile = float(stdtrit(self.degrees_of_freedom, 1 - (1 - CONFIDENCE) / (2 * comparisons)))
        null_variance = max(self.null_variance, self.variance)
        half = quantile * null_variance**0.5
        if half < abs(self.mean):
            rise = (null_variance - self.variance) / self.mean**2
            half = quantile * (self.variance / (1 - quantile**2 * rise)) ** 0.5
        # Rounded, so that the residue of summing equal scores in another order is no difference.
        return round(max(self.mean - half, -1.0), 12), round(min(self.mean + half, 1.0), 12)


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


def over_seeds(differences: np.ndarray, of_rows: RowNoise) -> Difference:
    """Summarise each seed's difference on one split, with the noise of the seeds, s²/n, and that of the rows.

    The degrees of freedom are Satterthwaite's.
    """
    seeds = len(differences)
    mean = float(differences.mean())
    if seeds < 2:
        return Difference(mean)
    of_seeds = float(differences.var(ddof=1)) / seeds
    variance = of_seeds + of_rows.variance
    degrees_of_freedom = of_rows.degrees_of_freedom
    if variance:
        degrees_of_freedom = variance**2 / (of_seeds**2 / (seeds - 1) + of_rows.variance**2 / degrees_of_freedom)
    return Difference(mean, variance, degrees_of_freedom, of_seeds + of_rows.null_variance)
