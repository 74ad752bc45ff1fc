"""Cross-validation within one run, for data that has too few rows to hold any out."""

from dataclasses import dataclass

import numpy as np

from ical_ray.data.dataset import PRESENT, Dataset
from ical_ray.data.splits import (
    HELD_OUT_SHARE,
    Split,
    deal_folds,
    describe_supply,
    group_ids,
    hold_out_test_rows,
    rows_of_large_groups,
    timeline_of,
    without_trained_inputs,
)
from ical_ray.errors import JobError

DEFAULT_FOLDS = 5
# Held-out rows are few below the first number, or below the second for each class.
FEW_HELD_OUT = 200
FEW_HELD_OUT_IN_A_CLASS = 3
MOST_ROWS = 5000  # for which to train so many more heads unasked


@dataclass(frozen=True)
class CrossValidation:
    """The kept model trains on all of `split.train`. Each of `split.val` is among those, and is held out in one fold.

    Where there are no test rows of their own, `split.test` is `split.val`.
    """

    split: Split
    folds: list[Split]  # they have no test rows


def has_few_rows(dataset: Dataset) -> bool:
    """Whether the validation rows would be too few to choose by."""
    rows = len(_rows_to_fold(dataset))
    held_out = len(dataset.rows_in("val")) or HELD_OUT_SHARE * rows
    enough = max(FEW_HELD_OUT, FEW_HELD_OUT_IN_A_CLASS * len(dataset.classes))
    are_few = cross_validates(dataset, DEFAULT_FOLDS) and held_out < enough and rows <= MOST_ROWS
    if are_few and dataset.times is not None:
        return len(_forward_in_time(dataset, DEFAULT_FOLDS).folds) > 1
    return are_few


def cross_validates(dataset: Dataset, folds: int) -> bool:
    """Whether a job with this `train.folds` has folds. They give way to rows that the data keeps for validation."""
    return folds > 1 and (dataset.has_trainval or not len(dataset.rows_in("val")))


def cross_validate(dataset: Dataset, folds: int, test: np.ndarray) -> CrossValidation:
    """Deal the training rows, but for those in `test`, into stratified folds. Copies and groups stay in one fold.

    Rows with times get folds that run forward. Their test rows are the source's or else the newest, whatever `test` is.
    """
    if dataset.times is not None:
        forward = _forward_in_time(dataset, folds)
        if len(forward.folds) < 2:
            raise JobError(f"{describe_supply(dataset)} are too few to cross-validate. Set train.folds=1.")
        return forward
    train = np.setdiff1d(_rows_to_fold(dataset), test)
    always_trained = np.union1d(rows_of_large_groups(dataset, rules_version=2), _sole_examples(dataset, train))
    scored = np.setdiff1d(train, always_trained)
    if len(np.unique(group_ids(dataset)[scored])) < 2:
        if dataset.groups is not None:
            raise JobError("Too few classes have rows in two groups to cross-validate. Check data.group_column.")
        raise JobError("Too few classes have two distinct training rows to cross-validate. Label more rows.")
    fold_of = deal_folds(dataset, scored, folds)
    held_out = [scored[fold_of == fold] for fold in np.unique(fold_of)]
    cross_validation = _from_folds(dataset, train, test, [(np.setdiff1d(train, rows), rows) for rows in held_out])
    if len(cross_validation.folds) < 2:
        raise JobError(f"{describe_supply(dataset)} are too few to cross-validate. Set train.folds=1.")
    return cross_validation


def _forward_in_time(dataset: Dataset, folds: int) -> CrossValidation:
    train = _rows_to_fold(dataset)
    test = dataset.rows_in("test")
    if not len(test):
        train, test = hold_out_test_rows(dataset, train)
    return _from_folds(dataset, train, test, timeline_of(dataset).forward_folds(train, folds))


def _from_folds(
    dataset: Dataset, train: np.ndarray, test: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]]
) -> CrossValidation:
    """Put together each fold's (kept, held out). Without test rows, the folds give the test score too."""
    splits = [Split(kept, without_trained_inputs(dataset, rows, kept), rows[:0]) for kept, rows in pairs]
    splits = [split for split in splits if len(split.val)]
    scored = np.sort(np.concatenate([train[:0], *(split.val for split in splits)]))
    test = without_trained_inputs(dataset, test, train) if len(test) else scored
    return CrossValidation(Split(train, scored, test), splits)


def _rows_to_fold(dataset: Dataset) -> np.ndarray:
    return np.union1d(dataset.rows_in("train"), dataset.rows_in("val"))


def _sole_examples(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return the rows without which, and their copies, some class would have none."""
    labels = dataset.labels[rows]
    groups = group_ids(dataset)[rows]
    places, classes = np.nonzero(labels == PRESENT) if dataset.multi_label else (np.arange(len(rows)), labels)
    pairs = np.unique(np.stack([classes.astype(np.uint64), groups[places]]), axis=1)
    _, first, group_counts = np.unique(pairs[0], return_index=True, return_counts=True)
    return rows[np.isin(groups, pairs[1, first[group_counts == 1]])]
