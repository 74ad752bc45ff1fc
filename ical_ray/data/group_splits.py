"""Splits of whole groups that may differ greatly in size, and hold several classes. Shares count rows, not groups.

The functions take one entry for each row. A group's id is a hash, so the order of the ids is a shuffle.
"""

import numpy as np

from ical_ray.data.dataset import PRESENT


def held_out_groups(groups: np.ndarray, labels: np.ndarray, target: float, is_large: np.ndarray) -> np.ndarray:
    """Return which rows to hold out: whole groups, stratified, of about `target` rows together.

    Every class keeps a group. The groups of `is_large` rows are taken only if the others are far too few.
    """
    _, first, group_of, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    strata = _group_strata(labels, group_of)
    # Groups queue by how far into their stratum's rows they lie, so that any head of the queue is stratified.
    position = np.empty(len(sizes))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        position[members] = (np.cumsum(sizes[members]) - sizes[members] / 2) / sizes[members].sum()
    is_free = ~groups_to_keep(labels, group_of, sizes)
    queue = np.argsort(position, kind="stable")

    is_taken = np.zeros(len(sizes), dtype=bool)
    total = 0
    for group in queue[(is_free & ~is_large[first])[queue]]:
        if total + sizes[group] <= 1.1 * target:
            is_taken[group] = True
            total += sizes[group]
        if total >= target:
            break
    others = np.flatnonzero(is_free & ~is_taken)
    for group in others[np.argsort(sizes[others], kind="stable")]:
        comes_nearer = total * (total + sizes[group]) < target**2  # as a ratio, so that one row is far too few
        if not comes_nearer:
            break
        is_taken[group] = True
        total += sizes[group]
    return is_taken[group_of]


def deal_groups(groups: np.ndarray, labels: np.ndarray, folds: int) -> np.ndarray:
    """Return each row's fold. Largest first, each group joins the fold with the fewest rows, in all and of its kind."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    _, strata = np.unique(_group_strata(labels, group_of), return_inverse=True)
    fold_rows = np.zeros(folds, dtype=np.int64)
    stratum_rows = np.zeros((strata.max(initial=0) + 1, folds), dtype=np.int64)
    fold_of = np.empty(len(sizes), dtype=np.int64)
    for group in np.lexsort((strata, -sizes)):
        fold = (fold_rows + stratum_rows[strata[group]]).argmin()
        fold_of[group] = fold
        fold_rows[fold] += sizes[group]
        stratum_rows[strata[group], fold] += sizes[group]
    return fold_of[group_of]


def groups_to_keep(labels: np.ndarray, group_of: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return whether each group is the largest in which some class occurs. With those, training has every class."""
    rows, classes = _positives(labels)
    by_size = np.argsort(sizes, kind="stable")
    ranks = np.argsort(by_size)
    best_ranks = np.full(classes.max(initial=0) + 1, -1)
    np.maximum.at(best_ranks, classes, ranks[group_of[rows]])
    return np.isin(ranks, best_ranks)


def _group_strata(labels: np.ndarray, group_of: np.ndarray) -> np.ndarray:
    """Return a number for each group's rarest class, which is the likeliest to be missing from a split."""
    rows, classes = _positives(labels)
    rarity_ranks = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    strata = np.full(group_of.max(initial=-1) + 1, len(rarity_ranks))  # the last is for groups without a label
    np.minimum.at(strata, group_of[rows], rarity_ranks[classes])
    return strata


def _positives(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the class of every label."""
    if labels.ndim == 1:
        return np.arange(len(labels)), labels
    rows, classes = np.nonzero(labels == PRESENT)
    return rows, classes
