from dataclasses import replace

import numpy as np
import pytest

from ical_ray import JobError
from ical_ray.data.dataset import PRESENT, Dataset
from ical_ray.data.splits import fold_rows, split_rows
from tests.support.samples import multi_label_dataset


def rows(prefix="", **counts):
    labels = [label for label, count in counts.items() for _ in range(count)]
    return [f"{prefix}text {row}" for row in range(len(labels))], labels


def test_a_stratified_tenth_for_test_and_a_tenth_of_the_rest_for_validation():
    dataset = Dataset.of("text", {"train": rows(a=700, b=200, c=100)})
    split = split_rows(dataset)
    assert np.bincount(dataset.labels[split.test]).tolist() == [70, 20, 10]
    assert np.bincount(dataset.labels[split.val]).tolist() == [63, 18, 9]
    assert sorted([*split.train, *split.val, *split.test]) == list(range(1000))


def test_given_splits_are_kept():
    split = split_rows(Dataset.of("text", {"train": rows(a=50, b=50), "test": rows("other", b=7)}))
    assert (len(split.train), len(split.val), split.test.tolist()) == (90, 10, list(range(100, 107)))


def test_repeats_stay_on_one_side_and_tiny_classes_keep_a_training_row():
    texts, labels = rows(a=60, b=40, c=1, d=2)
    dataset = Dataset.of("text", {"train": (texts + texts[:90], labels + labels[:80] + ["a"] * 10)})
    split = split_rows(dataset)
    train, val, test = (set(dataset.hashes[part]) for part in (split.train, split.val, split.test))
    assert len(train) + len(val) + len(test) == len(train | val | test)
    assert set(dataset.labels[split.train]) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"train": rows(a=30)}, "Every row has the label 'a'"),
        ({"train": ([""] * 20, "ab" * 10), "val": rows(a=1), "test": rows(b=1)}, "the same input"),
        ({"train": rows(a=1, b=2)}, "none to spare"),
        ({"train": rows(a=9, b=9), "test": rows(B=1)}, "No training row has the label 'B'"),
    ],
)
def test_data_that_cannot_be_split_is_refused(splits, message):
    with pytest.raises(JobError, match=message):
        split_rows(Dataset.of("text", splits))


def test_the_fingerprint_follows_texts_labels_and_splits():
    texts, labels = rows(a=2, b=2)
    variants = [
        {"train": (texts, labels)},
        {"train": (["changed", *texts[1:]], labels)},
        {"train": (texts, labels[::-1])},
        {"train": (texts, ["a", "a", "c", "c"])},
        {"train": (texts[:3], labels[:3]), "test": (texts[3:], labels[3:])},
    ]
    assert len({Dataset.of("text", splits).fingerprint for splits in variants * 2}) == len(variants)


def repeated(sizes, multi_label=False, salt=""):
    """A dataset with a text for each size, that many times over. The three classes take turns."""
    texts = [f"{salt} text {group}" for group, size in enumerate(sizes) for _ in range(size)]
    labels = ["abc"[group % 3] for group, size in enumerate(sizes) for _ in range(size)]
    if multi_label:
        return multi_label_dataset("text", texts, [dict.fromkeys({label, "a"}, PRESENT) for label in labels])
    return Dataset.of("text", {"train": (texts, labels)})


def all_splits(dataset, rules_version=2):
    return [split_rows(dataset, rules_version), *fold_rows(dataset, 5, rules_version)]


def largest_share(dataset, splits):
    held_out = [rows for split in splits for rows in (split.val, split.test)]
    return max(np.unique(dataset.identities[rows], return_counts=True)[1].max() / len(rows) for rows in held_out)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [[1] * 600 + [60], [1] * 600 + [30] * 12, [1] * 600 + [5000, 300, 20], [3] * 400 + [90] * 4],
    ids=["one", "several", "each hidden by the last", "every row repeated"],
)
def test_no_group_of_duplicates_dominates_held_out_rows(sizes, multi_label):
    datasets = [repeated(sizes, multi_label, salt) for salt in "pqrstu"]
    assert max(largest_share(dataset, all_splits(dataset, rules_version=1)) for dataset in datasets) > 0.2
    for dataset in datasets:
        assert largest_share(dataset, all_splits(dataset)) < 0.05
        for split in all_splits(dataset):
            assert sorted([*split.train, *split.val, *split.test]) == list(range(len(dataset.labels)))
            assert not np.isin(dataset.identities[[*split.val, *split.test]], dataset.identities[split.train]).any()


@pytest.mark.parametrize(
    "sizes",
    [[1] * 60 + [2, 3], [1] * 2000 + [8], [25] * 60, [4, 5, 6, 7] * 20, [1, 1, 8] * 100],
    ids=["few copies", "a small share", "all alike", "all nearly alike", "an oversampled class"],
)
def test_data_without_large_groups_has_one_split_under_both_versions_of_the_rules(sizes):
    dataset = repeated(sizes)
    for ours, released in zip(all_splits(dataset), all_splits(dataset, rules_version=1), strict=True):
        np.testing.assert_equal(vars(ours), vars(released))


def test_the_built_in_sets_hold_out_rows_whatever_their_copies():
    dataset = replace(repeated([1] * 100 + [100]), repeats_may_cross_splits=True)
    np.testing.assert_equal(vars(split_rows(dataset)), vars(split_rows(dataset, rules_version=1)))
