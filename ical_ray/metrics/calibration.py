"""The scale, and for label sets the shift, under which logits (N, K) give honest probabilities. No ranking changes.

As in Platt (1999), the targets stop short of 0 and 1 by what so many rows can vouch for. Otherwise rows that are all
right would call for an infinite scale.
"""

import numpy as np
from scipy.special import expit, logsumexp

_LOG_SCALES = (-np.log(1000), np.log(1000))
_SCORES_AT_ONCE = 2**18  # `logsumexp` makes several copies of what it is given


def softmax_scale(logits: np.ndarray, labels: np.ndarray) -> float:
    """The inverse of the temperature with the least cross-entropy."""
    from scipy.optimize import minimize_scalar  # slow to import, and only the leading worker calibrates

    (rows, classes), blocks = logits.shape, np.array_split(logits, -(-logits.size // _SCORES_AT_ONCE))
    own, doubt = logits[np.arange(rows), labels].astype(np.float64), 1 / (rows + 2)
    targeted = (1 - doubt) * own + doubt * (logits.sum(axis=1, dtype=np.float64) - own) / (classes - 1)

    def cross_entropy(log_scale: float) -> float:
        scale = np.exp(log_scale)
        totals = np.concatenate([logsumexp(scale * block.astype(np.float64), axis=1) for block in blocks])
        return (totals - scale * targeted).mean()

    return float(np.exp(minimize_scalar(cross_entropy, bounds=_LOG_SCALES).x))


def sigmoid_scale_and_shift(logits: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """One pair for all classes, since most have too few rows for their own. In `truth`, −1 counts for nothing."""
    from scipy.optimize import minimize

    scores, present = logits[truth >= 0].astype(np.float64), truth[truth >= 0] == 1
    targets = np.where(present, 1 - 1 / (present.sum() + 2), 1 / ((~present).sum() + 2))

    def cross_entropy(pair: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = pair[0] * scores + pair[1]
        errors = expit(log_odds) - targets
        return (np.logaddexp(0, log_odds) - targets * log_odds).sum(), np.array([errors @ scores, errors.sum()])

    scale, shift = minimize(cross_entropy, [1.0, 0.0], jac=True, bounds=[np.exp(_LOG_SCALES), (None, None)]).x
    return float(scale), float(shift)
