"""Calibrates logits (N, K) by temperature scaling, or for multi-label data by Platt scaling. No ranking changes.

As in Platt (1999), the targets stop short of 0 and 1 by what so many rows can vouch for. Otherwise rows that are all
right would call for an infinite scale.
"""

import math

import numpy as np
from scipy.special import expit, logsumexp

_LOG_SCALES = (-np.log(1000), np.log(1000))
_SCORES_AT_ONCE = 2**18  # `logsumexp` makes several copies of what it is given


def softmax_scale(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the inverse of the temperature that gives the least cross-entropy."""
    from scipy.optimize import minimize_scalar  # slow to import, and only rank 0 calibrates

    rows, classes = logits.shape
    blocks = np.array_split(logits, math.ceil(logits.size / _SCORES_AT_ONCE))
    smoothing = 1 / (rows + 2)
    true_logits = logits[np.arange(rows), labels].astype(np.float64)
    sum_of_others = logits.sum(axis=1, dtype=np.float64) - true_logits
    target_logits = (1 - smoothing) * true_logits + smoothing * sum_of_others / (classes - 1)

    def cross_entropy(log_scale: float) -> float:
        scale = np.exp(log_scale)
        log_totals = np.concatenate([logsumexp(scale * block.astype(np.float64), axis=1) for block in blocks])
        return (log_totals - scale * target_logits).mean()

    return float(np.exp(minimize_scalar(cross_entropy, bounds=_LOG_SCALES).x))


def sigmoid_scale_and_shift(logits: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Return one scale and shift for all classes, since most have too few rows alone. A `truth` of −1 is ignored."""
    from scipy.optimize import minimize

    is_known = truth >= 0
    scores = logits[is_known].astype(np.float64)
    present = truth[is_known] == 1
    positive_target = 1 - 1 / (present.sum() + 2)
    negative_target = 1 / ((~present).sum() + 2)
    targets = np.where(present, positive_target, negative_target)

    def loss_and_gradient(scale_and_shift: np.ndarray) -> tuple[float, np.ndarray]:
        scale, shift = scale_and_shift
        log_odds = scale * scores + shift
        loss = (np.logaddexp(0, log_odds) - targets * log_odds).sum()
        errors = expit(log_odds) - targets
        return loss, np.array([errors @ scores, errors.sum()])

    bounds = [np.exp(_LOG_SCALES), (None, None)]
    scale, shift = minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds).x
    return float(scale), float(shift)
