"""The weights by which to add several models' scores, fitted on validation rows."""

import numpy as np
from scipy.special import expit, log_softmax
from threadpoolctl import threadpool_limits

PRIOR_SPREAD = 0.5  # the standard deviation of a weight about its prior
SHIFT_SPREAD = 3.0
LEAST_SHARE = 0.02  # of its prior weight that a member keeps, so that the sum is never a constant


def mixture_weights(scores: np.ndarray, labels: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the most probable weights (M,) for scores (N, K, M), and a shift for their sum.

    Single labels (N,) take a softmax, and need no shift. Multi-label ones (N, K) take a sigmoid for each class, and
    −1 among them is ignored. Few rows move the weights little from `prior`, and none becomes negative.
    """
    from scipy.optimize import minimize  # slow to import

    rows, classes, members = scores.shape
    flat_scores = scores.reshape(-1, members).astype(np.float64)
    centre = np.append(prior, 0.0)
    spread = np.append(np.full(members, PRIOR_SPREAD), SHIFT_SPREAD)
    likelihood = _softmax_loss if labels.ndim == 1 else _sigmoid_loss

    def loss_and_gradient(weights_and_shift: np.ndarray) -> tuple[float, np.ndarray]:
        logits = flat_scores @ weights_and_shift[:-1] + weights_and_shift[-1]
        loss, errors = likelihood(logits.reshape(rows, classes), labels)
        gradient = np.append(errors.ravel() @ flat_scores, errors.sum())
        deviations = (weights_and_shift - centre) / spread
        return (loss + deviations @ deviations / 2) / rows, (gradient + deviations / spread) / rows

    bounds = [*((LEAST_SHARE * weight, None) for weight in prior), (None, None)]
    # BLAS's threads would spin on afterwards, and take a core from the next epoch.
    with threadpool_limits(1, "blas"):
        best = minimize(loss_and_gradient, centre, jac=True, bounds=bounds, method="L-BFGS-B").x
    return best[:-1], float(best[-1])


def _softmax_loss(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the summed cross-entropy, and its gradient for the logits."""
    true_entries = np.arange(len(labels)), labels
    log_probabilities = log_softmax(logits, axis=1)
    errors = np.exp(log_probabilities)
    errors[true_entries] -= 1
    return -log_probabilities[true_entries].sum(), errors


def _sigmoid_loss(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the summed binary cross-entropy, and its gradient for the logits."""
    is_known = labels >= 0
    is_present = labels == 1
    losses = np.logaddexp(0, logits) - is_present * logits
    return losses[is_known].sum(), is_known * (expit(logits) - is_present)
