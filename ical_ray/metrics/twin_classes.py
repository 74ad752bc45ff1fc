"""Twins are classes that a model cannot tell from each other, though it tells them from the rest.

Both are measured by the AUROC of out-of-fold logits, which neither the classes' sizes nor a threshold moves. Many
errors between two classes prove nothing: with 30% of their labels exchanged, two distinct classes still reach 0.7.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy.special import logsumexp, softmax

CHANCE = 0.5
NEIGHBOURS = 3  # of each class, that are tried as its twin
LEAST_LEAD = 0.05  # over chance, below which no number of rows makes two classes distinct
STANDARD_ERRORS = 3.0  # by which an AUROC may stray. Rows of one fold share a model, so it varies more than usual.
CLEARLY_DISTINCT = 0.85  # an AUROC that the rows must rule out, so that few rows are no evidence
LEAST_AGAINST_OTHERS = 0.7


@dataclass(frozen=True)
class Auroc:
    value: float
    error: float  # the standard error that it would have by chance

    @property
    def may_be_chance(self) -> bool:
        return self.value <= CHANCE + max(LEAST_LEAD, STANDARD_ERRORS * self.error)

    @property
    def upper_bound(self) -> float:
        return max(self.value, CHANCE) + 2 * self.error


@dataclass(frozen=True)
class Twins:
    classes: tuple[int, int]
    auroc: float
    auroc_against_others: float


def auroc(positives: np.ndarray, negatives: np.ndarray) -> Auroc:
    """Return the probability that a positive's score exceeds a negative's. A tie counts half."""
    pairs = len(positives) * len(negatives)
    if not pairs:
        return Auroc(CHANCE, np.inf)
    ordered = np.sort(negatives)
    wins = (np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")).sum() / 2
    return Auroc(float(wins / pairs), float(np.sqrt((len(positives) + len(negatives) + 1) / (12 * pairs))))


def find_twins(
    logits: np.ndarray, rows_of: Sequence[np.ndarray], classes_compete: bool
) -> tuple[list[Twins], list[list[int]]]:
    """Return the pairs of twins, surest first, and the families that they chain into.

    `rows_of` holds each class's rows of `logits` (N, K). Logits that do not compete are each class's own log-odds.
    """
    classes = len(rows_of)

    @cache
    def between(a: int, b: int) -> Auroc:
        only_a = np.setdiff1d(rows_of[a], rows_of[b])
        only_b = np.setdiff1d(rows_of[b], rows_of[a])
        return auroc(logits[only_a, a] - logits[only_a, b], logits[only_b, a] - logits[only_b, b])

    tried = sorted(_neighbours(logits, rows_of), key=lambda pair: between(*pair).upper_bound)
    alike = [pair for pair in tried if between(*pair).may_be_chance and between(*pair).upper_bound < CLEARLY_DISTINCT]
    family_of: dict[int, tuple[int, ...]] = {number: (number,) for number in range(classes)}
    for a, b in alike:
        # A class that lies between two distinct ones must not join them.
        across = (between(min(pair), max(pair)) for pair in product(family_of[a], family_of[b]))
        if family_of[a] != family_of[b] and all(measured.may_be_chance for measured in across):
            family_of |= dict.fromkeys(family_of[a] + family_of[b], family_of[a] + family_of[b])

    against_others: dict[tuple[int, ...], float] = {}
    for family in set(family_of.values()):
        if 1 < len(family) <= classes - 1:  # a classifier needs two classes
            against_others[family] = _against_others(logits, rows_of, list(family), classes_compete)
    families = {family for family, value in against_others.items() if value >= LEAST_AGAINST_OTHERS}
    twins = [
        Twins((a, b), between(a, b).value, against_others[family_of[a]])
        for a, b in alike
        if family_of[a] == family_of[b] and family_of[a] in families
    ]
    return twins, sorted(map(sorted, families))


def _neighbours(logits: np.ndarray, rows_of: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Pair each class with the others that score highest on its rows."""
    pairs = set()
    for number, rows in enumerate(rows_of):
        ranked = np.argsort(-softmax(logits[rows], axis=1).sum(axis=0), kind="stable")
        for other in ranked[ranked != number][:NEIGHBOURS].tolist():
            pairs.add((min(number, other), max(number, other)))
    return sorted(pairs)


def _against_others(logits: np.ndarray, rows_of: Sequence[np.ndarray], family: list[int], compete: bool) -> float:
    """Return the AUROC of the family's rows against all others, for the member that has the lowest.

    One that chance could give counts as chance, since a model that has learnt nothing makes twins of all classes.
    """
    scores = logsumexp(logits[:, family], axis=1)
    if compete:
        scores -= logsumexp(np.delete(logits, family, axis=1), axis=1)
    of_others = np.delete(scores, np.concatenate([rows_of[number] for number in family]))
    measured = [auroc(scores[rows_of[number]], of_others) for number in family]
    return min(CHANCE if member.may_be_chance else member.value for member in measured)
