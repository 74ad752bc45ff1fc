"""Splits and folds by `data.group_column` and `data.time_column`."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from ical_ray import JobError
from ical_ray.config.job import Data
from ical_ray.data.cross_validation import cross_validate, has_few_rows
from ical_ray.data.dataset import Dataset
from ical_ray.data.faults import data_warnings
from ical_ray.data.splits import fold_rows, group_ids, split_rows
from ical_ray.data.text.normalise import hash64

ROWS = np.arange(1000)
NONE = ROWS[:0]


def dataset_of(groups=None, times=None, texts=None, labels=None, test_rows=0):
    size = len(times if groups is None else groups)
    texts = [(texts or {}).get(row, f"text {row}") for row in range(size)]
    labels = [str(label) for label in (np.arange(size) % 3 if labels is None else labels)]
    end = size - test_rows
    dataset = Dataset.of("text", {"train": (texts[:end], labels[:end]), "test": (texts[end:], labels[end:])})
    hashes = None if groups is None else hash64(f"group {group}" for group in groups)
    return replace(dataset, groups=hashes, times=None if times is None else np.asarray(times, np.float64))


def every_split(dataset):
    """The held-out split, the folds of a comparison, and those of one run."""
    return [split_rows(dataset), *fold_rows(dataset, 3), *cross_validate(dataset, 3, NONE).folds]


def check_nothing_leaks(dataset, split):
    parts = [rows for rows in (split.train, split.val, split.test) if len(rows)]
    for older, newer in combinations(parts, 2):
        assert not np.isin(group_ids(dataset)[older], group_ids(dataset)[newer]).any()
        assert dataset.groups is None or not np.isin(dataset.groups[older], dataset.groups[newer]).any()
        assert dataset.times is None or dataset.times[older].max() < dataset.times[newer].min()


def warnings_of(dataset, *splits):
    return "\n".join(data_warnings(dataset, Data(), splits or [split_rows(dataset)]))


@pytest.mark.parametrize(
    "groups",
    [ROWS // 5, ROWS // 50, np.random.default_rng(0).zipf(1.3, 1000), np.maximum(ROWS, 600)],
    ids=["small", "few", "long tail", "one giant"],
)
def test_groups_stay_whole_and_a_tenth_of_the_rows_is_held_out(groups):
    dataset = dataset_of(groups)
    for split in every_split(dataset):
        check_nothing_leaks(dataset, split)
        assert sum(split.sizes().values()) == 1000
    split = split_rows(dataset)
    assert 90 <= len(split.test) <= 110
    assert 80 <= len(split.val) <= 110
    sizes = [len(fold.test) for fold in fold_rows(dataset, 5)]
    assert max(sizes) < 1.1 * min(sizes)


def test_groups_of_one_class_each_are_stratified():
    dataset = dataset_of(ROWS // 5, labels=np.repeat([0, 1, 2], [700, 200, 100]))
    assert np.bincount(dataset.labels[split_rows(dataset).test]).tolist() == [70, 20, 10]
    assert all(np.bincount(dataset.labels[fold.test]).tolist() == [140, 40, 20] for fold in fold_rows(dataset, 5))


def test_copies_join_groups_but_a_stock_phrase_does_not():
    chain = {0: "a", 10: "A", 11: "b", 20: "b"}
    for texts in chain, chain | dict.fromkeys(range(5, 1000, 10), "thanks"):
        dataset = dataset_of(ROWS // 10, texts=texts)
        assert len(set(group_ids(dataset)[:30])) == 1
        assert len(set(group_ids(dataset))) == 98
    assert len(split_rows(dataset).test) == 90
    for split in split_rows(dataset), *fold_rows(dataset, 3), *cross_validate(dataset, 3, ROWS[:0]).folds:
        held_out = np.concatenate([split.val, split.test])
        assert not np.isin(dataset.identities[held_out], dataset.identities[split.train]).any()
    assert "100 rows are copies of one text that too many groups share" in warnings_of(dataset)


def test_too_few_groups_are_refused_and_few_are_warned_of():
    with pytest.raises(JobError, match=r"in 2 groups \(data.group_column\)"):
        split_rows(dataset_of(ROWS % 2))
    with pytest.raises(JobError, match=r"in 4 groups .* too few for compare.folds=5"):
        fold_rows(dataset_of(ROWS % 4), 5)
    assert "250 test rows are of only one group" in warnings_of(dataset_of(ROWS % 4))
    assert "601 of 1,000 rows are in one group too large" in warnings_of(dataset_of(np.maximum(ROWS, 600)))


def test_given_test_rows_are_kept_and_their_leaks_counted():
    times = np.where(ROWS >= 990, 0, ROWS)
    dataset = dataset_of(ROWS // 10, times, test_rows=95)
    assert split_rows(dataset).test.tolist() == list(range(905, 1000))
    assert "5 of the 95 test rows that your data names are in groups" in warnings_of(dataset)
    assert "10 of the 95 test rows that your data names are older" in warnings_of(dataset)


def test_the_newest_rows_are_held_out_whatever_their_order():
    times = np.random.default_rng(0).permutation(1000)
    split = split_rows(dataset_of(times=times))
    assert sorted(times[split.test]) == list(range(900, 1000))
    assert sorted(times[split.val]) == list(range(810, 900))


def test_rows_of_one_moment_stay_together():
    times = np.repeat([1, 2, 3, 4], [500, 250, 248, 2])
    assert split_rows(dataset_of(times=times)).sizes() == {"train": 500, "val": 250, "test": 250}
    assert not has_few_rows(dataset_of(times=ROWS // 400))  # too few moments for folds
    with pytest.raises(JobError, match=r"at 2 moments \(data.time_column\)"):
        split_rows(dataset_of(times=ROWS // 500))


def test_folds_run_forward_and_few_rows_are_still_tested_on_the_newest():
    dataset = dataset_of(times=ROWS)
    assert [(fold.test[0], fold.test[-1]) for fold in fold_rows(dataset, 2)] == [(500, 749), (750, 999)]
    run = cross_validate(dataset, 5, NONE)
    assert has_few_rows(dataset)
    assert (run.split.train.tolist(), run.split.test.tolist()) == (list(range(900)), list(range(900, 1000)))
    assert [len(fold.train) for fold in run.folds] == [450, 540, 630, 720, 810]


@pytest.mark.parametrize("groups", [None, ROWS // 7, ROWS % 40], ids=["copies", "threads", "regular customers"])
def test_nothing_spans_a_cut_in_time_and_what_is_left_out_is_counted(groups):
    dataset = dataset_of(groups, ROWS, texts={3: "again", 850: "again", 950: "again"})
    for split in every_split(dataset):
        check_nothing_leaks(dataset, split)
    split = split_rows(dataset)
    assert len(split.train) > 450
    assert f"{1000 - sum(split.sizes().values())} of 1,000 rows are left out" in warnings_of(dataset)
    assert "left out of at least one fold" in warnings_of(dataset, *fold_rows(dataset, 3))


def test_a_class_that_comes_late_is_counted_and_not_refused():
    labels = np.where(ROWS >= 980, 2, ROWS % 2)
    assert "20 test rows have the label '2', which no older" in warnings_of(dataset_of(times=ROWS, labels=labels))
    given = dataset_of(times=ROWS, labels=labels, test_rows=50)
    assert (len(split_rows(given).test), given.classes) == (50, ["0", "1", "2"])
    with pytest.raises(JobError, match="No training row has the label '2'"):
        split_rows(replace(given, times=None))


def test_multi_label_rows_are_split_alike():
    flags = (np.random.default_rng(0).random((1000, 3)) < [0.3, 0.1, 0.02]).astype(np.int8)
    for times in None, ROWS:
        dataset = replace(dataset_of(ROWS // 7, times), labels=flags)
        for split in every_split(dataset):
            check_nothing_leaks(dataset, split)
            assert flags[split.train].any(axis=0).all()
