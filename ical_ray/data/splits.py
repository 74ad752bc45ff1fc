"""Training, validation and test rows. They follow from the data alone: no seed moves them."""

import logging
from dataclasses import dataclass

import numpy as np

from ical_ray.data.corpus import PRESENT, Corpus
from ical_ray.data.texts import hash64
from ical_ray.errors import JobError, some

HELD_OUT_SHARE = 0.1
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    """Row numbers."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


def split_rows(corpus: Corpus) -> Split:
    """The splits that the source gives. A missing one is a stratified tenth of the training rows, test first."""
    train, val, test = corpus.rows_in("train"), corpus.rows_in("val"), corpus.rows_in("test")
    check_labels_are_known(corpus)
    _check_two_classes(corpus)
    groups = _groups(corpus)
    if not len(test):
        train, test = hold_out(train, corpus.labels, groups)
    if not len(val):
        train, val = hold_out(train, corpus.labels, groups)
    if not len(val) or not len(test):
        raise JobError(
            f"{len(corpus.rows_in('train'))} rows of {len(corpus.classes)} classes leave none to spare for validation "
            "and testing. Check data.label_column, add distinct rows, or give data.val_path and data.test_path."
        )
    if len(np.unique(corpus.hashes[train])) == 1:
        raise JobError("Every training row has the same input. Check data.text_column or data.image_column.")
    if not _can_be_scored(split := Split(train, val, test), corpus):
        raise JobError(
            "No validation row, or no test row, has a label, so there is nothing to score. "
            "Label more rows, or give data.val_path and data.test_path."
        )
    return split


def warn_of_shared_rows(corpus: Corpus, split: Split) -> None:
    groups = _groups(corpus)
    for name, rows in ("validation", split.val), ("test", split.test):
        if shared := np.isin(groups[rows], groups[split.train]).sum():
            log.warning(
                "%d of the %d %s rows are also training rows, which flatters their score", shared, len(rows), name
            )


def fold_rows(corpus: Corpus, folds: int) -> list[Split]:
    """Each training row is a test row in one fold. The source's own test rows are in none."""
    rows, val, groups = corpus.rows_in("train"), corpus.rows_in("val"), _groups(corpus)
    _, first, group_of = np.unique(groups[rows], return_index=True, return_inverse=True)
    # The groups are dealt out class by class, like cards.
    fold_of = np.argsort(np.argsort(_strata(corpus.labels[rows])[first], kind="stable"))[group_of] % folds
    splits = []
    for fold in range(folds):
        train, test = rows[fold_of != fold], rows[fold_of == fold]
        split = Split(train, val, test) if len(val) else Split(*hold_out(train, corpus.labels, groups), test)
        if not _can_be_scored(split, corpus):
            raise JobError(f"{len(first)} distinct rows are too few for compare.folds={folds}. Choose another number.")
        splits.append(split)
    return splits


def _can_be_scored(split: Split, corpus: Corpus) -> bool:
    return all(len(_classes_in(corpus.labels[rows])) for rows in (split.val, split.test))


def _classes_in(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels) if labels.ndim == 1 else np.flatnonzero((labels == PRESENT).any(axis=0))


def _strata(labels: np.ndarray) -> np.ndarray:
    """Each row's class. Of several it is the rarest, which is the likeliest to be missing from a split; of none, −1."""
    if labels.ndim == 1:
        return labels
    present = labels == PRESENT
    return np.where(present.any(axis=1), np.where(present, present.sum(axis=0), np.inf).argmin(axis=1), -1)


def _groups(corpus: Corpus) -> np.ndarray:
    """A name for each row. Rows of one name stay on one side of a split."""
    if corpus.repeats_may_cross_splits:
        return hash64([b"%d" % row for row in range(len(corpus.labels))])
    return corpus.identities


def check_labels_are_known(corpus: Corpus) -> None:
    labels = corpus.labels
    if len(unseen := np.setdiff1d(_classes_in(labels), _classes_in(labels[corpus.rows_in("train")]))):
        names = some([repr(corpus.classes[number]) for number in unseen])
        first = np.argmax(labels[:, unseen[0]] == PRESENT if corpus.multi_label else labels == unseen[0])
        raise JobError(
            f"No training row has the label {names}, which validation or test rows have "
            f"(first {corpus.place(int(first))}). Check its spelling."
        )


def _check_two_classes(corpus: Corpus) -> None:
    if corpus.multi_label and len(corpus.classes) < 2:
        named = f"only the class {corpus.classes[0]!r}" if corpus.classes else "no class"
        raise JobError(f"The labels name {named}, and a classifier needs two.")
    if len(corpus.classes) < 2:
        raise JobError(
            f"Every row has the label {corpus.classes[0]!r}, and a classifier needs two. "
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
