"""Warnings about the splits that `data.group_column` and `data.time_column` give."""

from collections.abc import Sequence

import numpy as np

from ical_ray.data.dataset import Dataset
from ical_ray.data.splits import Split, classes_in, group_ids, has_class
from ical_ray.errors import some

FEW_TEST_GROUPS = 10
SPLIT_WORDS = {"val": "validation", "test": "test"}


def places(dataset: Dataset, rows: np.ndarray) -> str:
    """Name the first few of these rows by their files and lines, and count the rest."""
    return some([dataset.place(int(row)) for row in rows[:3]], "; ", len(rows))


def group_warnings(dataset: Dataset, splits: Sequence[Split]) -> list[str]:
    """Warn of held-out rows that share a group or an input with training rows."""
    if dataset.groups is None:
        return []
    warnings = []
    given_train = dataset.rows_in("train")
    has_group = dataset.groups != dataset.identities
    for name, word in SPLIT_WORDS.items():
        rows = dataset.rows_in(name)
        shared = rows[has_group[rows] & np.isin(dataset.groups[rows], dataset.groups[given_train])]
        if len(shared):
            warnings.append(
                f"{len(shared):,} of the {len(rows):,} {word} rows that your data names are in groups that training "
                f"rows have too ({len(np.unique(dataset.groups[shared])):,} of data.group_column), which flatters "
                f"their score: {places(dataset, shared)}"
            )
    stock_rows = rows_with_stock_inputs(dataset, given_train)
    if len(stock_rows) and splits:
        inputs = len(np.unique(dataset.identities[stock_rows]))
        subject = f"one {dataset.modality}" if inputs == 1 else f"{inputs:,} {dataset.modality}s"
        warnings.append(
            f"{len(stock_rows):,} rows are copies of {subject} that too many groups share to keep them all on one "
            f"side. Each copy stays with its group, and none is scored by a model that was trained on another: "
            f"{places(dataset, stock_rows)}"
        )
    return warnings


def large_group_warning(dataset: Dataset, rows: np.ndarray) -> str:
    count = len(np.unique(group_ids(dataset)[rows]))
    groups = "one group" if count == 1 else f"{count:,} groups"
    return (
        f"{len(rows):,} of {len(dataset.labels):,} rows are in {groups} too large to hold out (data.group_column). "
        f"They are all trained on, and no score covers them: {places(dataset, rows)}"
    )


def few_groups_warnings(dataset: Dataset, test: np.ndarray) -> list[str]:
    """Warn if a score on these rows rests on few of the user's groups."""
    if dataset.groups is None:
        return []
    count = len(np.unique(group_ids(dataset)[test]))
    if count >= min(FEW_TEST_GROUPS, len(test)):
        return []
    groups = "one group" if count == 1 else f"{count} groups"
    return [f"The {len(test):,} test rows are of only {groups}, so their score says little about other groups"]


def time_warnings(dataset: Dataset, splits: Sequence[Split]) -> list[str]:
    """Warn of rows that a cut in time leaves out, of classes that come too late, and of given rows that are old."""
    if dataset.times is None or not splits:
        return []
    return [
        *_left_out_warnings(dataset, dataset.times, splits),
        *_late_class_warnings(dataset, splits),
        *_old_row_warnings(dataset, dataset.times, splits),
    ]


def rows_with_stock_inputs(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return those of the rows whose input occurs in several groups that were not joined."""
    groups = group_ids(dataset)[rows]
    _, first, input_of = np.unique(dataset.identities[rows], return_index=True, return_inverse=True)
    return rows[np.isin(input_of, input_of[groups != groups[first][input_of]])]


def _left_out_warnings(dataset: Dataset, times: np.ndarray, splits: Sequence[Split]) -> list[str]:
    rows = dataset.rows_in("train")
    is_used = np.array([np.isin(rows, np.concatenate([split.train, split.val, split.test])) for split in splits])
    is_due = np.array([times[rows] <= times[split.test].max() for split in splits])  # a fold ends with its test rows
    left_out = rows[(is_due & ~is_used).any(axis=0) | ~is_used.any(axis=0)]
    left_out = np.setdiff1d(left_out, rows_with_stock_inputs(dataset, rows))
    if not len(left_out):
        return []
    where = "" if len(splits) == 1 else " of at least one fold"
    relative = f"a copy of their {dataset.modality}" if dataset.groups is None else "their group"
    warning = (
        f"{len(left_out):,} of {len(dataset.labels):,} rows are left out{where}, as {relative} is on the other side "
        f"of a cut in time: {places(dataset, left_out)}"
    )
    if dataset.groups is not None:
        warning += ". If the model is to meet the same groups again, leave data.group_column out"
    return [warning]


def _late_class_warnings(dataset: Dataset, splits: Sequence[Split]) -> list[str]:
    names = set()
    is_late = {name: np.zeros(len(dataset.labels), dtype=bool) for name in SPLIT_WORDS}
    for split in splits:
        trained = classes_in(dataset.labels[split.train])
        for name, mask in is_late.items():
            rows = getattr(split, name)
            labels = dataset.labels[rows]
            for label in np.setdiff1d(classes_in(labels), trained):
                names.add(repr(dataset.classes[label]))
                mask[rows[has_class(labels, label)]] = True
    if not names:
        return []
    counts = " and ".join(f"{mask.sum():,} {SPLIT_WORDS[name]}" for name, mask in is_late.items() if mask.any())
    rows = np.flatnonzero(is_late["val"] | is_late["test"])
    return [
        f"{counts} rows have the label {some(sorted(names))}, which no older training row has. "
        f"The model cannot predict it, so they count as errors: {places(dataset, rows)}"
    ]


def _old_row_warnings(dataset: Dataset, times: np.ndarray, splits: Sequence[Split]) -> list[str]:
    warnings = []
    newest_trained = max(times[split.train].max() for split in splits)
    for name, word in SPLIT_WORDS.items():
        rows = np.intersect1d(dataset.rows_in(name), getattr(splits[0], name))
        old = rows[times[rows] < newest_trained]
        if len(old):
            warnings.append(
                f"{len(old):,} of the {len(rows):,} {word} rows that your data names are older than some training "
                f"rows (data.time_column), which may flatter their score: {places(dataset, old)}"
            )
    return warnings
