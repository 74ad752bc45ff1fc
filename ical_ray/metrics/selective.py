"""Selective prediction: a confidence above which predictions have a given precision, by Learn-then-Test.

Angelopoulos et al. (2021) test each candidate threshold on held-out rows, in an order that the labels have no say in.
If all the tests together risk a false pass no more than `RISK` of the time, any threshold that passes may be used.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

RISK = 0.1
CANDIDATES = 100  # each accepts another hundredth of the rows
# The shares of `RISK` with which the tests start, from the surest rows on. A later start outlives an early error.
STARTS = (0.4, 0.2, 0.2, 0.2)
# A row's confidence varies with its batch by less than this, so copies of one input stay on one side of a threshold.
ROUNDING = 1e-5
FEWEST_ROWS_TO_EXTRAPOLATE = 20
_GROWTH_FACTORS = 1.05 ** np.arange(1, 143)  # up to a thousand


@dataclass(frozen=True)
class _Evidence:
    """What each candidate's accepted rows show, from the highest threshold down. Every field is (C,).

    A group's excess is its errors less those that the precision allows it. Its mean should be below zero.
    """

    thresholds: np.ndarray
    rows: np.ndarray
    group_size: np.ndarray  # of the groups that sway the precision most
    # The sums, and the sums of squares, of the excesses above zero, and of the sizes of those below.
    over: np.ndarray
    over_squares: np.ndarray
    under: np.ndarray
    under_squares: np.ndarray

    @property
    def independent_rows(self) -> np.ndarray:
        """What the rows are worth if those of a group are all alike."""
        return self.rows / self.group_size


def lowest_threshold(
    confidence: np.ndarray, is_right: np.ndarray, groups: np.ndarray, precision: float
) -> float | None:
    """Return the lowest confidence from which these held-out rows vouch for the precision, or None if there is none."""
    evidence = _gather(confidence, is_right, groups, precision)
    passed = np.flatnonzero(_passes(evidence, precision))
    return float(evidence.thresholds[passed[-1]]) if len(passed) else None


def rows_needed(confidence: np.ndarray, is_right: np.ndarray, groups: np.ndarray, precision: float) -> int | None:
    """Return how many more rows like these would give a threshold, or None if even the surest are not that precise."""
    evidence = _gather(confidence, is_right, groups, precision)
    rows = len(confidence)
    # The surest few rows of any model may all be right.
    is_telling = evidence.rows >= min(FEWEST_ROWS_TO_EXTRAPOLATE, rows / 2)
    for growth in _GROWTH_FACTORS:
        if (_passes(evidence, precision, growth) & is_telling).any():
            return int(np.ceil((growth - 1) * rows))

    # If the rows are too few to pass even without an error, one or two unlucky errors say little against the model.
    growth = np.log(RISK) / np.log(precision) / evidence.independent_rows[-1]
    surest = confidence >= evidence.thresholds[is_telling][0]
    errors = np.sum(surest & ~is_right)
    chance_of_so_many = betainc(errors, surest.sum() - errors + 1, 1 - precision)
    return int(np.ceil((growth - 1) * rows)) if growth > 1 and chance_of_so_many > RISK else None


def _gather(confidence: np.ndarray, is_right: np.ndarray, groups: np.ndarray, precision: float) -> _Evidence:
    shares = np.arange(CANDIDATES) / CANDIDATES
    quantiles = np.quantile(confidence, shares, method="lower")
    thresholds = np.unique((quantiles - ROUNDING).round(6).clip(min=0))[::-1]
    _, group_numbers, whole_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # A few large groups may hold most errors, and by chance none of them be accepted. So the size is that among all
    # groups, each weighed by its share of the variance.
    group_size = np.average(whole_sizes, weights=np.square(whole_sizes, dtype=np.float64))
    columns = []
    for threshold in thresholds:
        is_accepted = confidence >= threshold
        sizes = np.bincount(group_numbers, is_accepted)
        excess = np.bincount(group_numbers, is_accepted & ~is_right) - (1 - precision) * sizes
        over = excess.clip(min=0)
        under = (-excess).clip(min=0)
        columns.append([sizes.sum(), group_size, over.sum(), over @ over, under.sum(), under @ under])
    return _Evidence(thresholds, *np.transpose(columns))


def _p_values(evidence: _Evidence, precision: float, growth: float) -> np.ndarray:
    """Return each candidate's p-value for "its precision is lower", with `growth` times as many groups like these.

    That is the chance that the excesses sum above zero, when each group has a random exponential weight and one more
    group is all errors (Gaffke's test). Each side of the sum is taken as a gamma variable of the same mean and
    variance. Where every row is its own group that is so, and this is the exact binomial test.
    """
    unseen = precision * evidence.group_size
    over = growth * evidence.over + unseen
    over_scale = (growth * evidence.over_squares + unseen**2) / over
    with np.errstate(invalid="ignore"):
        under_scale = evidence.under_squares / evidence.under
    under_shape = growth * evidence.under / under_scale
    p_values = betainc(under_shape, over / over_scale, over_scale / (over_scale + under_scale))
    return np.where(evidence.under > 0, p_values, 1.0)


def _passes(evidence: _Evidence, precision: float, growth: float = 1.0) -> np.ndarray:
    """Return which candidates pass. Each that does hands its level on, so the last can have all of `RISK`."""
    levels = _starting_levels(growth * evidence.independent_rows, precision)
    passes = np.zeros(len(levels), dtype=bool)
    level = 0.0
    for place, p_value in enumerate(_p_values(evidence, precision, growth)):
        level += levels[place]
        passes[place] = level > 0 and p_value <= level
        if not passes[place]:
            level = 0.0
    return passes


def _starting_levels(independent_rows: np.ndarray, precision: float) -> np.ndarray:
    """Share `RISK` out among the candidates, by how many independent rows each accepts and never by their labels.

    The first start is the first that could pass, if none of its rows were wrong. The others are evenly spaced on a log
    scale between that one and all the rows.
    """
    fewest = np.log(RISK * STARTS[0]) / np.log(precision)
    most = max(independent_rows.max(), fewest)
    wanted = np.geomspace(fewest, most, len(STARTS), endpoint=False)
    places = np.searchsorted(np.maximum.accumulate(independent_rows), wanted).clip(max=len(independent_rows) - 1)
    return np.bincount(places, RISK * np.array(STARTS), minlength=len(independent_rows))
