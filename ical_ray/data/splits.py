"""Training, validation and test rows. They follow from the data alone: no seed moves them."""

from dataclasses import dataclass

import numpy as np

from ical_ray.data.dataset import PRESENT, Dataset
from ical_ray.data.group_splits import deal_groups, held_out_groups
from ical_ray.data.text.normalise import hash64
from ical_ray.data.time_splits import Timeline
from ical_ray.errors import JobError, some

HELD_OUT_SHARE = 0.1
# The shares of the held-out rows that one group of duplicates may be: any group, and one that is usual for its class.
GROUP_SHARE = 0.05
USUAL_GROUP_SHARE = 0.2
FEW_COPIES = 3  # this many are never a large group, however small the data


@dataclass(frozen=True)
class Split:
    """The row numbers of each split."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    def sizes(self) -> dict[str, int]:
        return {name: len(rows) for name, rows in vars(self).items()}

    @property
    def tests_by_folds(self) -> bool:
        """Whether the test rows are training rows that cross-validation scores."""
        return self.validates_by_folds and np.array_equal(self.test, self.val)

    @property
    def validates_by_folds(self) -> bool:
        return bool(len(self.val)) and self.val[0] in self.train


def split_rows(dataset: Dataset, rules_version: int = 2) -> Split:
    """Return the source's splits. A missing one is a tenth of the training rows, test first.

    That tenth is the newest if the rows have times, and else stratified.
    """
    check_labels_are_known(dataset)
    check_two_classes(dataset)
    always_trained = rows_of_large_groups(dataset, rules_version)
    train = np.setdiff1d(dataset.rows_in("train"), always_trained, assume_unique=True)
    val = dataset.rows_in("val")
    test = dataset.rows_in("test")
    if not len(test):
        train, test = hold_out_test_rows(dataset, train, len(always_trained))
    if not len(val):
        train, val = _hold_out_tenth(dataset, train, len(always_trained))
    train = np.sort(np.concatenate([train, always_trained]))
    val, test = (without_trained_inputs(dataset, rows, train) for rows in (val, test))
    if not len(val) or not len(test):
        columns = "data.label_column"
        if dataset.groups is not None or dataset.times is not None:
            columns = "that column"
        raise JobError(
            f"{describe_supply(dataset)} leave none to spare for validation and testing. "
            f"Check {columns}, add distinct rows, or give data.val_path and data.test_path."
        )
    if dataset.times is not None and len(classes_in(dataset.labels[train])) < 2:
        raise JobError(
            f"The {len(train):,} oldest rows, which are for training, have fewer than two classes. "
            "Check data.time_column: if it tells when a row was labelled, class by class, leave it out."
        )
    if len(np.unique(dataset.hashes[train])) == 1:
        raise JobError("Every training row has the same input. Check data.text_column or data.image_column.")
    return Split(train, val, test)


def hold_out_test_rows(dataset: Dataset, rows: np.ndarray, always_trained: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Split rows into (kept, test), so that validation rows can still be taken from the kept ones."""
    moments_to_keep = 1 if len(dataset.rows_in("val")) else 2
    return _hold_out_tenth(dataset, rows, always_trained, moments_to_keep)


def _hold_out_tenth(
    dataset: Dataset, rows: np.ndarray, always_trained: int, moments_to_keep: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Split rows into (kept, held out). So many rows of large groups are `always_trained` beside the kept ones."""
    if dataset.times is not None:
        return timeline_of(dataset).hold_out_newest(rows, HELD_OUT_SHARE, moments_to_keep)
    if dataset.groups is None or not len(rows):
        return hold_out(rows, dataset.labels, group_ids(dataset))
    groups = group_ids(dataset)[rows]
    target = min(HELD_OUT_SHARE * (len(rows) + always_trained), len(rows) / 3)
    is_large = _in_large_group(groups, more_than=target / 2)
    is_held_out = held_out_groups(groups, dataset.labels[rows], target, is_large)
    return rows[~is_held_out], rows[is_held_out]


def without_trained_inputs(dataset: Dataset, held_out: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Return held-out rows without the copies of a stock phrase that is also trained on, as it lies in many groups.

    Rows that the source itself holds out all stay.
    """
    if dataset.groups is None:
        return held_out
    is_trained = np.isin(dataset.identities[held_out], dataset.identities[train])
    return held_out[~(is_trained & np.isin(held_out, dataset.rows_in("train")))]


def timeline_of(dataset: Dataset) -> Timeline:
    assert dataset.times is not None
    return Timeline(dataset.times, group_ids(dataset), dataset.labels)


def describe_supply(dataset: Dataset) -> str:
    """Count what the training rows can be split by, for a message that says it is too little."""
    rows = dataset.rows_in("train")
    words = f"{len(rows)} rows of {len(dataset.classes)} classes"
    if dataset.groups is not None:
        count = len(np.unique(group_ids(dataset)[rows]))
        words += f" in {count} {'group' if count == 1 else 'groups'} (data.group_column)"
    if dataset.times is not None:
        count = len(np.unique(dataset.times[rows]))
        words += f" at {count} {'moment' if count == 1 else 'moments'} (data.time_column)"
    return words


def check_can_be_scored(split: Split, dataset: Dataset) -> None:
    if not _can_be_scored(split, dataset):
        raise JobError(
            "No validation row, or no test row, has a label, so there is nothing to score. "
            "Label more rows, or give data.val_path and data.test_path."
        )


def fold_rows(dataset: Dataset, folds: int, rules_version: int = 2) -> list[Split]:
    """Return stratified cross-validation folds, in one of which each training row is a test row.

    Large groups and the source's test rows are never a fold's test rows. If the rows have times, the folds run
    forward, and the older half is only trained on.
    """
    given_val = dataset.rows_in("val")
    groups = group_ids(dataset)
    always_trained = rows_of_large_groups(dataset, rules_version)
    rows = np.setdiff1d(dataset.rows_in("train"), always_trained, assume_unique=True)
    if dataset.times is None:
        fold_of = deal_folds(dataset, rows, folds)
        pairs = [(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(folds)]
    else:
        pairs = timeline_of(dataset).forward_folds(rows, folds)
    splits = []
    for kept, test in pairs:
        train, val = (kept, given_val) if len(given_val) else _hold_out_tenth(dataset, kept, len(always_trained))
        train = np.sort(np.concatenate([train, always_trained]))
        splits.append(Split(train, *(without_trained_inputs(dataset, rows, train) for rows in (val, test))))
    if len(splits) < folds or not all(_can_be_scored(split, dataset) for split in splits):
        supply = describe_supply(dataset)
        if dataset.groups is None and dataset.times is None:
            supply = f"{len(np.unique(groups[rows]))} distinct rows"
        raise JobError(f"{supply} are too few for compare.folds={folds}. Choose another number.")
    return splits


def deal_folds(dataset: Dataset, rows: np.ndarray, folds: int) -> np.ndarray:
    """Return each row's fold. The groups are dealt out class by class, like cards. Times play no part."""
    if dataset.groups is not None:
        return deal_groups(group_ids(dataset)[rows], dataset.labels[rows], folds)
    _, first, group_of = np.unique(group_ids(dataset)[rows], return_index=True, return_inverse=True)
    group_strata = _strata(dataset.labels[rows])[first]
    group_ranks = np.argsort(np.argsort(group_strata, kind="stable"))
    return group_ranks[group_of] % folds


def rows_of_large_groups(dataset: Dataset, rules_version: int) -> np.ndarray:
    """Return the training rows whose input has so many copies that it would dominate any held-out split.

    Copies stay on one side of a split, so these are never held out. Version 1 of the rules had no such limit.
    One of the user's groups is too large only if it outweighs a whole held-out split. A cut in time has its own rule.
    """
    rows = dataset.rows_in("train")
    if dataset.times is not None or not len(rows):
        return rows[:0]
    if dataset.groups is not None:
        return rows[_in_large_group(group_ids(dataset)[rows], more_than=HELD_OUT_SHARE * len(rows))]
    if rules_version == 1:
        return rows[:0]
    _, first, group_of, sizes = np.unique(
        group_ids(dataset)[rows], return_index=True, return_inverse=True, return_counts=True
    )
    _, strata = np.unique(_strata(dataset.labels[rows])[first], return_inverse=True)
    large = np.zeros(len(sizes), dtype=bool)
    while True:  # without the largest groups fewer rows are held out, of which the next largest are a greater share
        others = np.flatnonzero(~large)
        found = others[_would_dominate(sizes[others], strata[others])]
        if not len(found):
            return rows[large[group_of]]
        large[found] = True


def _in_large_group(groups: np.ndarray, more_than: float) -> np.ndarray:
    """Whether each row's group stands out, and has more than so many rows."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return (stands_out(sizes) & (sizes > more_than))[group_of]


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
    return all(len(classes_in(dataset.labels[rows])) for rows in (split.val, split.test))


def classes_in(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels) if labels.ndim == 1 else np.flatnonzero((labels == PRESENT).any(axis=0))


def has_class(labels: np.ndarray, label: int) -> np.ndarray:
    return labels == label if labels.ndim == 1 else labels[:, label] == PRESENT


def _strata(labels: np.ndarray) -> np.ndarray:
    """Return the class by which to stratify each row.

    In multi-label data it is the row's rarest, which is the likeliest to be missing from a split, or −1 if it has none.
    """
    if labels.ndim == 1:
        return labels
    present = labels == PRESENT
    class_sizes = present.sum(axis=0)
    rarest = np.where(present, class_sizes, np.inf).argmin(axis=1)
    return np.where(present.any(axis=1), rarest, -1)


def group_ids(dataset: Dataset) -> np.ndarray:
    """Return each row's group id. Rows of one group stay on one side of a split."""
    if dataset.repeats_may_cross_splits:
        return hash64([b"%d" % row for row in range(len(dataset.labels))])
    return dataset.linked_rows


def check_labels_are_known(dataset: Dataset) -> None:
    """Refuse data in which a validation or test row has a label that no training row has.

    Where the rows have times, that is no typo but what the model will meet: a class that came later.
    """
    if dataset.times is not None:
        return
    labels = dataset.labels
    trained_classes = classes_in(labels[dataset.rows_in("train")])
    unseen = np.setdiff1d(classes_in(labels), trained_classes)
    if len(unseen):
        names = some([repr(dataset.classes[number]) for number in unseen])
        first_row = int(np.argmax(has_class(labels, unseen[0])))
        raise JobError(
            f"No training row has the label {names}, which validation or test rows have "
            f"(first {dataset.place(first_row)}). Check its spelling."
        )


def check_two_classes(dataset: Dataset) -> None:
    if dataset.multi_label and len(dataset.classes) < 2:
        named = f"only the class {dataset.classes[0]!r}" if dataset.classes else "no class"
        raise JobError(f"The labels name {named}, and a classifier needs two.")
    if len(dataset.classes) < 2:
        raise JobError(
            f"Every row has the label {dataset.classes[0]!r}, and a classifier needs two. "
            "Check data.label_column, or that the class folders lie right in data.path."
        )


def hold_out(rows: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split rows into (kept, held out), stratified. Rows of one group stay together, and every class keeps a row.

    A group's id is a hash, so the order of the ids is a shuffle that needs no generator.
    """
    distinct, first, group_of = np.unique(groups[rows], return_index=True, return_inverse=True)
    row_labels = labels[rows]
    group_labels = _strata(row_labels)[first]
    # Groups queue by how far into their class they lie, so that any head of the queue is stratified. Each class's
    # last group stays out of it.
    position = np.full(len(distinct), np.inf)
    for label in np.unique(group_labels):
        members = np.flatnonzero(group_labels == label)
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    for label in classes_in(row_labels):
        last_group = group_of[has_class(row_labels, label)].max()
        position[last_group] = np.inf
    queue = np.argsort(position, kind="stable")[: np.isfinite(position).sum()]
    held_out_groups = queue[: max(round(HELD_OUT_SHARE * len(distinct)), 1)]
    is_held_out = np.isin(group_of, held_out_groups)
    return rows[~is_held_out], rows[is_held_out]
