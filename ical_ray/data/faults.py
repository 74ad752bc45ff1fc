"""What in the data may mislead, as warnings. Every command takes its sentences from here."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ical_ray.config.job import Data
from ical_ray.data import survey
from ical_ray.data.dataset import PRESENT, Dataset
from ical_ray.data.split_faults import (
    SPLIT_WORDS,
    few_groups_warnings,
    group_warnings,
    large_group_warning,
    places,
    rows_with_stock_inputs,
    time_warnings,
)
from ical_ray.data.splits import Split, rows_of_large_groups, stands_out
from ical_ray.data.text.truncation import TokenLimit, cut_rows
from ical_ray.data.text.vocabulary import POOR_COVERAGE
from ical_ray.errors import some

FEW_ROWS = 10
UNBALANCED = 10  # times as many rows in the largest class as in the smallest
FEW_TEST_ROWS = 30
SWAYING_SHARE = 0.1  # of the test rows, for the copies of one input


def data_warnings(dataset: Dataset, data: Data, splits: Sequence[Split]) -> list[str]:
    """Warn of the classes, the duplicates and the held-out rows. `splits` holds the one split, or each fold."""
    repeats = survey.repeats(dataset)
    warnings = _class_warnings(survey.class_rows(dataset, survey.rows_in_path(dataset, data)))
    warnings += _repeat_warnings(dataset, repeats)
    warnings += group_warnings(dataset, splits) + time_warnings(dataset, splits)
    if not splits:
        return warnings + _shared_warnings(dataset, repeats, np.arange(len(dataset.labels)))
    held_out = np.concatenate([rows for split in splits for rows in (split.val, split.test)])
    warnings += _shared_warnings(dataset, repeats, held_out)
    if np.isin(held_out, dataset.rows_in("train")).any():
        warnings += _large_group_warnings(dataset, rows_of_large_groups(dataset, data.rules_version))
    if splits[0].validates_by_folds and dataset.times is None:
        warnings += _sole_row_warnings(dataset, splits[0], rows_of_large_groups(dataset, data.rules_version))
    test = np.concatenate([split.test for split in splits])
    return warnings + score_warnings(dataset, test) + _unscored_warnings(dataset, test)


def label_warnings(dataset: Dataset) -> list[str]:
    """Warn of the classes and the duplicates among all rows, whatever their split."""
    classes = survey.class_rows(dataset, np.arange(len(dataset.labels)))
    return _class_warnings(classes) + _repeat_warnings(dataset, survey.repeats(dataset))


def score_warnings(dataset: Dataset, test: np.ndarray) -> list[str]:
    """Warn if a score on these rows rests on few inputs, or largely on one."""
    _, first, sizes = np.unique(dataset.identities[test], return_index=True, return_counts=True)
    warnings = []
    if len(sizes) < FEW_TEST_ROWS:
        rows = "1 row" if len(test) == 1 else f"{len(test):,} rows"
        distinct = f" ({len(sizes)} distinct)" if len(sizes) < len(test) else ""
        warnings.append(
            f"The test split has only {rows}{distinct}, too few for its score to mean much. Label more rows"
        )
    largest = sizes.argmax()
    if stands_out(sizes)[largest] and sizes[largest] > SWAYING_SHARE * len(test):
        warnings.append(
            f"{sizes[largest]:,} of the {len(test):,} test rows are copies of one {dataset.modality}, "
            f"which sways the score: {dataset.place(int(test[first[largest]]))}"
        )
    return warnings + few_groups_warnings(dataset, test)


def cut_warnings(dataset: Dataset, rows: np.ndarray, limit: TokenLimit) -> list[str]:
    """Warn of every text among these rows that the model does not read to its end."""
    cut = cut_rows(dataset, rows, limit)
    if not len(cut):
        return []
    return [
        f"{len(cut):,} of {len(rows):,} texts have more than {limit.max_tokens:,} tokens, and are cut there: "
        f"{places(dataset, cut)}. {limit.advice}"
    ]


def coverage_warnings(coverage: dict[str, float] | None) -> list[str]:
    """Warn if the word vectors miss much of the training rows."""
    if not coverage or coverage["tokens"] >= POOR_COVERAGE:
        return []
    return [f"model.vectors covers only {coverage['tokens']:.1%} of the training rows' tokens"]


def shared_warning(dataset: Dataset, rows: np.ndarray, total: int, split: str) -> str:
    """Warn that these rows, of a held-out split's `total`, are scored though they are training rows."""
    return (
        f"{len(rows):,} of the {total:,} {split} rows are also training rows, "
        f"which flatters their score: {places(dataset, rows)}"
    )


def _class_warnings(classes: dict[str, int]) -> list[str]:
    ranked = sorted(classes.items(), key=lambda item: item[1])
    few = [f"{name!r} has {count}" for name, count in ranked if count < FEW_ROWS]
    others = [count for _, count in ranked if count >= FEW_ROWS]
    warnings = []
    if few:
        warnings.append(f"{len(few)} of {len(classes)} classes have too few rows to learn and score well: {some(few)}")
    if others and others[-1] > UNBALANCED * others[0]:
        times = others[-1] / min(count for count in classes.values() if count)
        warnings.append(f"The largest class has {times:.0f} times the rows of the smallest. Watch each class's recall")
    return warnings


def _repeat_warnings(dataset: Dataset, repeats: survey.Repeats) -> list[str]:
    duplicates = repeats.duplicates
    warnings = []
    if len(duplicates):
        count = len(duplicates)
        fault = (
            "1 row is a duplicate of an earlier one" if count == 1 else f"{count:,} rows are duplicates of earlier ones"
        )
        warnings.append(f"{fault}: {places(dataset, duplicates)}")
    if len(repeats.conflicts):
        example = " and ".join(
            f"{_quote_label(dataset, row)} at {dataset.place(row)}" for row in repeats.conflicts[0].tolist()
        )
        count = len(repeats.conflicts)
        subject = f"1 {dataset.modality} has" if count == 1 else f"{count:,} {dataset.modality}s have"
        warnings.append(f"{subject} conflicting labels, as {example}")
    return warnings


def _shared_warnings(dataset: Dataset, repeats: survey.Repeats, held_out: np.ndarray) -> list[str]:
    warnings = []
    for split, word in SPLIT_WORDS.items():
        rows = np.intersect1d(repeats.shared_with_train[split], held_out)
        if len(rows):
            warnings.append(shared_warning(dataset, rows, len(dataset.rows_in(split)), word))
    return warnings


def _large_group_warnings(dataset: Dataset, rows: np.ndarray) -> list[str]:
    if not len(rows):
        return []
    if dataset.groups is not None:
        return [large_group_warning(dataset, rows)]
    _, first_copies = np.unique(dataset.identities[rows], return_index=True)
    firsts = np.sort(rows[first_copies])
    inputs = f"one {dataset.modality}" if len(firsts) == 1 else f"{len(firsts):,} {dataset.modality}s"
    warning = (
        f"{len(rows):,} of {len(dataset.labels):,} rows are copies of {inputs}, which would dominate held-out rows. "
        f"They are all trained on, and no score covers rows like them: {places(dataset, firsts)}"
    )
    unlearnable = len(rows) - _rows_with_the_commonest_label(dataset, rows)
    if unlearnable:
        warning += (
            f". Their labels conflict, so any model gets at least {unlearnable:,} of them wrong, "
            f"which is {unlearnable / len(dataset.labels):.1%} of all rows"
        )
    return [warning]


def _sole_row_warnings(dataset: Dataset, split: Split, in_large_groups: np.ndarray) -> list[str]:
    rows = np.setdiff1d(split.train, np.union1d(split.val, in_large_groups))
    rows = np.setdiff1d(rows, rows_with_stock_inputs(dataset, split.train))
    if not len(rows):
        return []
    sole = "the only example" if dataset.groups is None else "in the only group"
    return [
        f"{len(rows):,} of {len(split.train):,} training rows are {sole} of a class, so cross-validation "
        f"cannot score them: {places(dataset, rows)}"
    ]


def _rows_with_the_commonest_label(dataset: Dataset, rows: np.ndarray) -> int:
    """Count the rows whose label, or set of labels, is the commonest among the copies of their input."""
    labels_by_input = defaultdict[int, Counter[bytes]](Counter)
    for identity, label in zip(dataset.identities[rows].tolist(), dataset.labels[rows], strict=True):
        labels_by_input[identity][label.tobytes()] += 1
    return sum(max(counts.values()) for counts in labels_by_input.values())


def _unscored_warnings(dataset: Dataset, test: np.ndarray) -> list[str]:
    """Warn of classes that have no test row, except the small ones, which have a warning of their own."""
    trained = survey.class_rows(dataset, dataset.rows_in("train"))
    scored = survey.class_rows(dataset, test)
    names = [repr(name) for name in dataset.classes if trained[name] >= FEW_ROWS and not scored[name]]
    return [f"No test row has the label {some(names)}, so the score leaves that out"] if names else []


def _quote_label(dataset: Dataset, row: int) -> str:
    if not dataset.multi_label:
        return repr(dataset.classes[dataset.labels[row]])
    return repr([dataset.classes[number] for number in np.flatnonzero(dataset.labels[row] == PRESENT)])
