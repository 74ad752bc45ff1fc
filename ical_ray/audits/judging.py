"""Out-of-fold logits → the classes to merge, and the rows to look at. All of it works on arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp

from ical_ray.data.dataset import ABSENT, PRESENT, UNSURE
from ical_ray.metrics.label_noise import Doubts, multi_label_doubts, single_label_doubts
from ical_ray.metrics.twin_classes import Twins, find_twins
from ical_ray.tasks.base import Task
from ical_ray.tasks.config import TaskName

LEAST_SCORE = 0.1  # below which a row is not worth a look


@dataclass(frozen=True)
class Judgement:
    twins: list[Twins]
    merged_into: np.ndarray  # (K,) each class's number once the twins are merged: that of the largest in its family
    suspects: np.ndarray  # rows, likeliest first
    scores: np.ndarray  # of those
    suggested: np.ndarray  # likewise, in the form of the labels
    estimated_wrong: int
    beats_chance: bool


def judge(task: Task, logits: np.ndarray, labels: np.ndarray, identities: np.ndarray) -> Judgement:
    """Find the twins, and then judge each label as if those were merged, so that they make no row a suspect."""
    # Copies are no further evidence, and a large group of them would decide the fit alone.
    _, label_ids = np.unique(labels, axis=0, return_inverse=True)
    _, distinct = np.unique(np.stack([identities, label_ids.astype(np.uint64)]), axis=1, return_index=True)
    rows, classes = task.positives(labels[distinct])
    sizes = np.bincount(classes, minlength=logits.shape[1])
    rows_of = np.split(distinct[rows[np.argsort(classes, kind="stable")]], np.cumsum(sizes)[:-1])

    classes_compete, doubts_of = _BY_TASK[task.name]
    twins, families = find_twins(logits, rows_of, classes_compete)
    merged_into = np.arange(len(sizes))
    counts = task.class_counts(labels)
    for family in families:
        merged_into[family] = family[counts[family].argmax()]
    doubts = doubts_of(logits, labels, merged_into, distinct)

    estimate = doubts.expected_wrong if doubts.beats_chance else 0.0
    scores = expit(doubts.log_odds.astype(np.float64))
    ranked = np.argsort(-doubts.log_odds, kind="stable")
    has_other_label = (doubts.suggested != labels).reshape(len(labels), -1).any(axis=1)
    worth_a_look = ranked[(has_other_label & (scores >= LEAST_SCORE))[ranked]]
    # The true number strays from the estimate by about its root.
    suspects = worth_a_look[: math.floor(estimate + 3 * math.sqrt(estimate))]
    suggested = doubts.suggested[suspects]
    return Judgement(twins, merged_into, suspects, scores[suspects], suggested, round(estimate), doubts.beats_chance)


def _merged_logits(logits: np.ndarray, merged_into: np.ndarray) -> np.ndarray:
    """Return a column for each class that remains, with the odds of its whole family."""
    remaining, sizes = np.unique(merged_into, return_counts=True)
    merged = logits[:, remaining]
    for column in np.flatnonzero(sizes > 1):
        merged[:, column] = logsumexp(logits[:, merged_into == remaining[column]], axis=1)
    return merged


def _single_label(logits: np.ndarray, labels: np.ndarray, merged_into: np.ndarray, distinct: np.ndarray) -> Doubts:
    remaining, column_of = np.unique(merged_into, return_inverse=True)
    doubts = single_label_doubts(_merged_logits(logits, merged_into), column_of[labels], distinct)
    suggested = np.where(doubts.suggested == column_of[labels], labels, remaining[doubts.suggested])
    return Doubts(doubts.log_odds, suggested, doubts.expected_wrong, doubts.beats_chance)


def _multi_label(logits: np.ndarray, labels: np.ndarray, merged_into: np.ndarray, distinct: np.ndarray) -> Doubts:
    remaining, column_of = np.unique(merged_into, return_inverse=True)
    merged = np.full((len(labels), len(remaining)), ABSENT, dtype=np.int8)
    for state in UNSURE, PRESENT:  # the later one wins
        rows, classes = np.nonzero(labels == state)
        merged[rows, column_of[classes]] = state
    doubts = multi_label_doubts(_merged_logits(logits, merged_into), merged, distinct)

    is_changed = (doubts.suggested != merged)[:, column_of]
    is_largest_of_family = merged_into == np.arange(len(merged_into))
    is_added = (doubts.suggested == PRESENT)[:, column_of] & is_largest_of_family
    suggested = np.where(is_changed, is_added.astype(np.int8), labels)
    return Doubts(doubts.log_odds, suggested, doubts.expected_wrong, doubts.beats_chance)


# Whether a row's classes compete, and how its labels are judged.
_BY_TASK: dict[TaskName, tuple[bool, Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], Doubts]]] = {
    "single-label": (True, _single_label),
    "multi-label": (False, _multi_label),
}
