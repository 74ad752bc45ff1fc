"""How likely each label is to be wrong, from out-of-fold logits (N, K).

The logits give each row's true class, up to a scale. Some share of the labels was then replaced. The scale and that
share are fitted by maximum likelihood, and Bayes' rule gives each label's odds of being one of those. A weak model
gets a small scale, so its own errors are not taken for wrong labels.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, log_expit, softmax, xlogy

SCORES_TO_FIT = 2**20  # the parameters are few, so they are fitted on a sample of about so many logits,
ROWS_TO_FIT = 2000  # but of at least so many rows
SCORES_AT_ONCE = 2**18
# A model beats chance if its log-likelihood exceeds that of the classes' frequencies by this much, and by this share.
LEAST_GAIN = 3.0
LEAST_RELATIVE_GAIN = 0.03
_TINY = 1e-300
# Each parameter's first value, and its bounds.
_LOG_SCALE = (0.5, -7.0, 7.0)
_NOISE_LOG_ODDS = (-3.0, -16.0, -0.7)
_MIX_UP_LOG_ODDS = (-1.0, -16.0, 5.0)
_POWER = (1.0, 0.3, 1.5)

# Parameters → the probabilities of meeting some rows' labels as the truth, and in place of the truth.
_Likelihoods = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Doubts:
    log_odds: np.ndarray  # (N,) that the row's label, or the most doubtful of its labels, is wrong
    suggested: np.ndarray  # the likeliest labels, in the form of the given ones
    expected_wrong: float  # rows
    beats_chance: bool


def single_label_doubts(logits: np.ndarray, labels: np.ndarray, distinct: np.ndarray) -> Doubts:
    """Judge labels (N,). Each row is among the `distinct` ones, or is a copy of one.

    A wrong label is a slip, to any class alike, or a mix-up. Mix-ups are a share of the confusion matrix, so they go
    to the classes that the true one is often taken for. Without them, such labels would pass for the model's errors.
    """
    classes = logits.shape[1]
    sample = _sample(distinct, classes)
    spread = logits[sample].std(axis=1).mean() + 1e-30
    predicted = logits.argmax(axis=1)
    cells = labels[distinct], predicted[distinct]
    confusion = csr_array((np.ones(len(distinct)), cells), shape=(classes, classes))
    times_predicted = np.bincount(predicted[distinct], minlength=classes)

    def likelihoods_of(rows: np.ndarray) -> _Likelihoods:
        scores = logits[rows].astype(np.float64) / spread
        is_label = labels[rows, None] == np.arange(classes)
        # Of the other rows that are predicted as each class, the share that have this row's label.
        is_predicted = predicted[rows, None] == np.arange(classes)
        shares = (confusion[labels[rows]].toarray() - is_predicted + is_label) / (times_predicted - is_predicted + 1)
        unconfused = shares[is_label]
        shares[is_label] = 0

        def likelihoods(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log_scale, slip_log_odds, mix_up_log_odds = parameters
            plain_rate, slip_rate, mix_up_rate = softmax([0.0, slip_log_odds, mix_up_log_odds])
            of_class = softmax(np.exp(log_scale) * scores, axis=1)
            of_label = of_class[is_label]
            by_slip = (1 - of_label) / (classes - 1)
            by_mix_up = np.einsum("nk,nk->n", of_class, shares)
            return (plain_rate + mix_up_rate * unconfused) * of_label, slip_rate * by_slip + mix_up_rate * by_mix_up

        return likelihoods

    parameters, likelihood = _fit(likelihoods_of(sample), [_LOG_SCALE, _NOISE_LOG_ODDS, _MIX_UP_LOG_ODDS])
    log_odds = _log_odds(likelihoods_of, parameters, logits)
    sizes = np.bincount(labels[sample])
    by_chance = xlogy(sizes, sizes / len(sample)).sum()
    return Doubts(log_odds, predicted, float(expit(log_odds).sum()), _beats(likelihood, by_chance))


def multi_label_doubts(logits: np.ndarray, labels: np.ndarray, distinct: np.ndarray) -> Doubts:
    """Judge labels (N, K) of 1, 0 and −1 for unsure. Missing labels and spurious ones each have their own rate.

    The log-odds are a power of the logits. A straight line overrates the highest, and so finds labels missing.
    """
    sample = _sample(distinct, logits.shape[1])
    centre = logits[sample].mean()
    spread = logits[sample].std() + 1e-30

    def likelihoods_of(rows: np.ndarray) -> _Likelihoods:
        scores = (logits[rows].astype(np.float64) - centre) / spread
        log_sizes = np.log(np.abs(scores) + _TINY)
        is_present = labels[rows] == 1
        is_known = labels[rows] >= 0

        def likelihoods(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log_scale, power, shift = parameters[:3]
            missing_rate, spurious_rate = expit(parameters[3:])
            of_presence = expit(np.copysign(np.exp(log_scale + power * log_sizes), scores) + shift)
            of_label = np.where(is_present, of_presence, 1 - of_presence)
            right = of_label * np.where(is_present, 1 - missing_rate, 1 - spurious_rate)
            wrong = (1 - of_label) * np.where(is_present, spurious_rate, missing_rate)
            return np.where(is_known, right, 1.0), is_known * wrong

        return likelihoods

    present = (labels[sample] == 1).sum(axis=0)
    absent = (labels[sample] == 0).sum(axis=0)
    prior = np.log((present.sum() + 1) / (absent.sum() + 1))
    first, least, most = _NOISE_LOG_ODDS
    spurious = (max(first + min(prior, 0), least), least, most)
    ranges = [_LOG_SCALE, _POWER, (prior, -100.0, 100.0), _NOISE_LOG_ODDS, spurious]
    parameters, likelihood = _fit(likelihoods_of(sample), ranges)
    log_odds = _log_odds(likelihoods_of, parameters, logits)

    highest = log_odds.max(axis=1)
    is_changed = (log_odds > 0) | (log_odds == highest[:, None])
    suggested = np.where(is_changed & (labels >= 0), 1 - labels, labels)
    expected_wrong = -np.expm1(log_expit(-log_odds).sum(axis=1)).sum()
    known = (present + absent).clip(min=1)
    by_chance = (xlogy(present, present / known) + xlogy(absent, absent / known)).sum()
    return Doubts(highest, suggested, float(expected_wrong), _beats(likelihood, by_chance))


def _beats(likelihood: float, by_chance: float) -> bool:
    return bool(likelihood - by_chance > LEAST_GAIN + LEAST_RELATIVE_GAIN * abs(by_chance))


def _sample(rows: np.ndarray, classes: int) -> np.ndarray:
    size = max(SCORES_TO_FIT // classes, ROWS_TO_FIT)
    return rows if len(rows) <= size else np.random.default_rng(0).choice(rows, size, replace=False)


def _fit(likelihoods: _Likelihoods, ranges: Sequence[tuple[float, float, float]]) -> tuple[np.ndarray, float]:
    """Return the likeliest parameters, and the labels' log-likelihood under them."""
    from scipy.optimize import minimize  # slow to import

    def by_row(parameters: np.ndarray) -> np.ndarray:
        right, wrong = likelihoods(parameters)
        return np.log(right + wrong).reshape(len(right), -1).sum(axis=1)

    start = [first for first, _, _ in ranges]
    bounds = [(least, most) for _, least, most in ranges]
    best = minimize(lambda parameters: -by_row(parameters).mean(), start, bounds=bounds, method="SLSQP", tol=1e-6).x
    return best, float(by_row(best).sum())


def _log_odds(
    likelihoods_of: Callable[[np.ndarray], _Likelihoods], parameters: np.ndarray, logits: np.ndarray
) -> np.ndarray:
    """Return each label's log-odds of being wrong."""
    blocks = np.array_split(np.arange(len(logits)), math.ceil(logits.size / SCORES_AT_ONCE))
    parts = (likelihoods_of(rows)(parameters) for rows in blocks)
    return np.concatenate([np.log((wrong + _TINY) / (right + _TINY)).astype(np.float32) for right, wrong in parts])
