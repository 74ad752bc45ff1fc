"""Average precision as the PASCAL VOC challenge defines it. scikit-learn's is neither of its two forms."""

from typing import Literal

import numpy as np

MapMethod = Literal["11-point", "all-points"]


def average_precisions(
    scores: np.ndarray, truth: np.ndarray, method: MapMethod, copies: np.ndarray | None = None
) -> np.ndarray:
    """Return each class's AP (K,), or NaN if it has no positive row.

    Both arrays are (N, K). In `truth`, 1 is a positive, 0 a negative, and −1 leaves the row out for that class.
    A row with the score −∞ is never found.
    `copies` (R, N) says how often each of R resamples holds each row, and makes the result (R, K).
    """
    by_row = np.ones((len(scores), 1)) if copies is None else np.ascontiguousarray(copies.T, dtype=np.float64)
    by_class = [
        _class_average_precision(class_scores, class_truth, method, by_row)
        for class_scores, class_truth in zip(scores.T, truth.T, strict=True)
    ]
    by_resample = np.stack(by_class, axis=1)
    return by_resample[0] if copies is None else by_resample


def _class_average_precision(
    scores: np.ndarray, truth: np.ndarray, method: MapMethod, copies: np.ndarray
) -> np.ndarray:
    """Return one class's AP in each resample, (R,). Here `copies` is (N, R)."""
    from scipy.sparse import csc_array  # slow to import

    # Recall rises only at a positive's score, so no other threshold counts. Rows of equal score share one, so that
    # their order in the data does not matter.
    thresholds = np.unique(scores[truth == 1])[::-1]
    if not len(thresholds):
        return np.full(copies.shape[1], np.nan)
    first_passed = np.searchsorted(-thresholds, -scores)
    one_in_each_column = np.arange(len(scores) + 1)

    def count_down_to_each_threshold(mask: np.ndarray) -> np.ndarray:
        bins = csc_array((mask, first_passed, one_in_each_column), (len(thresholds) + 1, len(scores)), np.float64)
        return (bins @ copies)[:-1].T.cumsum(axis=1)  # the last bin has the rows that pass no threshold

    true_positives = count_down_to_each_threshold(truth == 1)
    predicted = count_down_to_each_threshold(truth >= 0)
    positives = true_positives[:, -1]
    precision = true_positives / predicted.clip(min=1)
    precision[:, np.isneginf(thresholds)] = 0
    # The highest precision at this recall or a greater one.
    interpolated = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    if method == "11-point":
        first_to_reach = [(10 * true_positives >= tenths * positives[:, None]).argmax(axis=1) for tenths in range(11)]
        average = np.take_along_axis(interpolated, np.stack(first_to_reach, axis=1), axis=1).mean(axis=1)
    else:
        newly_found = np.diff(true_positives, prepend=0)
        average = (newly_found * interpolated).sum(axis=1) / positives.clip(min=1)
    return np.where(positives > 0, average, np.nan)
