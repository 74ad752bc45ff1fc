"""Training, validation and test rows. They follow from the data alone: no seed moves them."""

from dataclasses import dataclass

import numpy as np

from ical_ray.data.dataset import PRESENT, Dataset
from ical_ray.data.text.normalise import hash64
from ical_ray.errors import JobError, some

HELD_OUT_SHARE = 0.1
# The shares of the held-out rows that one group of duplicates may be: any group, and one that is usual for its class.
GROUP_SHARE, USUAL_GROUP_SHARE = 0.05, 0.2
FEW_COPIES = 3  # are no large group, however small the data


@dataclass(frozen=True)
class Split:
    """Row numbers."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


def split_rows(dataset: Dataset, rules_version: int = 2) -> Split:
    """The splits that the source gives. A missing one is a stratified tenth of the training rows, test first."""
    train, val, test = dataset.rows_in("train"), dataset.rows_in("val"), dataset.rows_in("test")
    check_labels_are_known(dataset)
    _check_two_classes(dataset)
    groups, always_trained = _groups(dataset), rows_of_large_groups(dataset, rules_version)
    train = np.setdiff1d(train, always_trained, assume_unique=True)
    if not len(test):
        train, test = hold_out(train, dataset.labels, groups)
    if not len(val):
        train, val = hold_out(train, dataset.labels, groups)
    train = np.sort(np.concatenate([train, always_trained]))
    if not len(val) or not len(test):
        raise JobError(
            f"{len(dataset.rows_in('train'))} rows of {len(dataset.classes)} classes leave none to spare for validation "
            "and testing. Check data.label_column, add distinct rows, or give data.val_path and data.test_path."
        )
    if len(np.unique(dataset.hashes[train])) == 1:
        raise JobError("Every training row has the same input. Check data.text_column or data.image_column.")
    if not _can_be_scored(split := Split(train, val, test), dataset):
        raise JobError(
            "No validation row, or no test row, has a label, so there is nothing to score. "
            "Label more rows, or give data.val_path and data.test_path."
        )
    return split


def fold_rows(dataset: Dataset, folds: int, rules_version: int = 2) -> list[Split]:
    """Each training row is a test row in one fold. Large groups of duplicates and the source's test rows never are."""
    val, groups = dataset.rows_in("val"), _groups(dataset)
    always_trained = rows_of_large_groups(dataset, rules_version)
    rows = np.setdiff1d(dataset.rows_in("train"), always_trained, assume_unique=True)
    _, first, group_of = np.unique(groups[rows], return_index=True, return_inverse=True)
    # The groups are dealt out class by class, like cards.
    fold_of = np.argsort(np.argsort(_strata(dataset.labels[rows])[first], kind="stable"))[group_of] % folds
    splits = []
    for fold in range(folds):
        train, test = rows[fold_of != fold], rows[fold_of == fold]
        train, fold_val = (train, val) if len(val) else hold_out(train, dataset.labels, groups)
        split = Split(np.sort(np.concatenate([train, always_trained])), fold_val, test)
        if not _can_be_scored(split, dataset):
            raise JobError(f"{len(first)} distinct rows are too few for compare.folds={folds}. Choose another number.")
        splits.append(split)
    return splits


def rows_of_large_groups(dataset: Dataset, rules_version: int) -> np.ndarray:
    """The training rows whose input has so many copies that it would dominate any held-out rows that it fell among.

    Copies stay on one side of a split, so these are never held out. Version 1 of the rules had no such limit.
    """
    rows = dataset.rows_in("train")
    if rules_version == 1 or not len(rows):
        return rows[:0]
    _, first, group_of, sizes = np.unique(
        _groups(dataset)[rows], return_index=True, return_inverse=True, return_counts=True
    )
    _, strata = np.unique(_strata(dataset.labels[rows])[first], return_inverse=True)
    large = np.zeros(len(sizes), dtype=bool)
    while True:  # without the largest groups fewer rows are held out, of which the next largest are a greater share
        others = np.flatnonzero(~large)
        found = others[_would_dominate(sizes[others], strata[others])]
        if not len(found):
            return rows[large[group_of]]
        large[found] = True


def _would_dominate(sizes: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Whether each group is too large to hold out, given all groups' sizes and classes.

    Size is relative. Where every row is repeated alike no group stands out, and where one class was oversampled its
    groups must still be scored.
    """
    share = sizes / (HELD_OUT_SHARE * sizes.sum())
    other_rows_of_class = np.bincount(strata, sizes)[strata] - sizes
    other_groups_of_class = np.bincount(strata)[strata] - 1
    usual_for_class = sizes <= 2 * other_rows_of_class / np.maximum(other_groups_of_class, 1)
    allowed_share = np.where(usual_for_class, USUAL_GROUP_SHARE, GROUP_SHARE)
    return stands_out(sizes) & (share > allowed_share)


def stands_out(sizes: np.ndarray) -> np.ndarray:
    """Whether each group of duplicates has many more rows than the average one."""
    return sizes > max(FEW_COPIES, 2 * sizes.mean())


def _can_be_scored(split: Split, dataset: Dataset) -> bool:
    return all(len(_classes_in(dataset.labels[rows])) for rows in (split.val, split.test))


def _classes_in(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels) if labels.ndim == 1 else np.flatnonzero((labels == PRESENT).any(axis=0))


def _strata(labels: np.ndarray) -> np.ndarray:
    """Each row's class. Of several it is the rarest, which is the likeliest to be missing from a split; of none, −1."""
    if labels.ndim == 1:
        return labels
    present = labels == PRESENT
    return np.where(present.any(axis=1), np.where(present, present.sum(axis=0), np.inf).argmin(axis=1), -1)


def _groups(dataset: Dataset) -> np.ndarray:
    """A name for each row. Rows of one name stay on one side of a split."""
    if dataset.repeats_may_cross_splits:
        return hash64([b"%d" % row for row in range(len(dataset.labels))])
    return dataset.identities


def check_labels_are_known(dataset: Dataset) -> None:
    labels = dataset.labels
    if len(unseen := np.setdiff1d(_classes_in(labels), _classes_in(labels[dataset.rows_in("train")]))):
        names = some([repr(dataset.classes[number]) for number in unseen])
        first = np.argmax(labels[:, unseen[0]] == PRESENT if dataset.multi_label else labels == unseen[0])
        raise JobError(
            f"No training row has the label {names}, which validation or test rows have "
            f"(first {dataset.place(int(first))}). Check its spelling."
        )


def _check_two_classes(dataset: Dataset) -> None:
    if dataset.multi_label and len(dataset.classes) < 2:
        named = f"only the class {dataset.classes[0]!r}" if dataset.classes else "no class"
        raise JobError(f"The labels name {named}, and a classifier needs two.")
    if len(dataset.classes) < 2:
        raise JobError(
            f"Every row has the label {dataset.classes[0]!r}, and a classifier needs two. "
            "Check data.label_column, or that the class folders lie right in data.path."
        )


def hold_out(rows: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(kept, held out). Rows of one group stay together, and every class keeps a row.

    A group's name is a hash, so the order of the names is a shuffle that needs no generator.
    """
    names, first, group_of = np.unique(groups[rows], return_index=True, return_inverse=True)
    row_labels = labels[rows]
    group_labels = _strata(row_labels)[first]
    # Groups queue by how far into their class they lie, so that any head of the queue is stratified. Each class's
    # last group stays out of it.
    position = np.full(len(names), np.inf)
    for label in np.unique(group_labels):
        members = np.flatnonzero(group_labels == label)
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    for label in _classes_in(row_labels):
        has_it = row_labels == label if labels.ndim == 1 else row_labels[:, label] == PRESENT
        position[group_of[has_it].max()] = np.inf
    queue = np.argsort(position, kind="stable")[: np.isfinite(position).sum()]
    held = np.isin(group_of, queue[: max(round(HELD_OUT_SHARE * len(names)), 1)])
    return rows[~held], rows[held]
