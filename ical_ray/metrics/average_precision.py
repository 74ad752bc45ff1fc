"""Average precision as the PASCAL VOC challenge defines it. scikit-learn's is neither of its two forms."""

from typing import Literal

import numpy as np

MapMethod = Literal["11-point", "all-points"]


def average_precisions(
    scores: np.ndarray, truth: np.ndarray, method: MapMethod, copies: np.ndarray | None = None
) -> np.ndarray:
    """Each class's AP (K,), or NaN if it has no positive row.

    Both arrays are (N, K). In `truth`, 1 is a positive, 0 a negative, and −1 leaves the row out for that class.
    `copies` (R, N) says how often each of R resamples holds each row, and makes the result (R, K).
    """
    counts = np.ones((1, len(scores)), dtype=np.int64) if copies is None else copies
    each = np.stack([_of_class(*columns, method, counts) for columns in zip(scores.T, truth.T, strict=True)], axis=1)
    return each[0] if copies is None else each


def _of_class(scores: np.ndarray, truth: np.ndarray, method: MapMethod, copies: np.ndarray) -> np.ndarray:
    order = np.argsort(-scores, kind="stable")
    # Rows of equal score are called together, so that their order in the data counts for nothing.
    cuts = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))
    hits, called = ((copies * counted)[:, order].cumsum(axis=1)[:, cuts] for counted in (truth == 1, truth >= 0))
    positives = hits[:, -1:]
    # The highest precision at this recall or a greater one.
    best = np.maximum.accumulate((hits / called.clip(min=1))[:, ::-1], axis=1)[:, ::-1]
    if method == "11-point":
        reached = np.stack([(10 * hits >= tenths * positives).argmax(axis=1) for tenths in range(11)], axis=1)
        precision = np.take_along_axis(best, reached, axis=1).mean(axis=1)
    else:
        precision = (np.diff(hits, prepend=0) * best).sum(axis=1) / positives[:, 0].clip(min=1)
    return np.where(positives[:, 0] > 0, precision, np.nan)
