import numpy as np
import pytest

from ical_ray.data.cross_validation import cross_validate, cross_validates, has_few_rows
from ical_ray.data.dataset import Dataset

NO_ROWS = np.arange(0)


def dataset_of(rows, classes, **other_splits):
    train = [f"text {row}" for row in range(rows)], [str(row % classes) for row in range(rows)]
    return Dataset.of("text", {"train": train} | other_splits)


@pytest.mark.parametrize(
    ("rows", "classes", "expected"), [(1999, 2, True), (2000, 2, False), (4000, 200, True), (5001, 200, False)]
)
def test_rows_are_few_in_all_or_for_their_classes(rows, classes, expected):
    assert has_few_rows(dataset_of(rows, classes)) is expected


def test_validation_rows_that_the_data_names_are_always_taken():
    dataset = dataset_of(20, 2, val=(["one"], ["0"]))
    assert not has_few_rows(dataset)
    assert not cross_validates(dataset, 5)


def test_each_row_is_held_out_once_with_its_copies_and_every_fold_knows_every_class():
    texts = [f"text {row}" for row in range(30)] + ["TEXT 0", "alone", "Alone", "one of two", "two of two"]
    labels = ["a", "b", "c"] * 10 + ["a", "lone", "lone", "pair", "pair"]
    dataset = Dataset.of("text", {"train": (texts, labels)})
    result = cross_validate(dataset, 5, NO_ROWS)
    scored = [*range(31), 33, 34]
    assert result.split.train.tolist() == list(range(35))
    assert result.split.val.tolist() == result.split.test.tolist() == scored
    assert result.split.tests_by_folds
    assert sorted(np.concatenate([fold.val for fold in result.folds])) == scored
    for fold in result.folds:
        assert sorted([*fold.train, *fold.val]) == list(range(35))
        assert not set(dataset.identities[fold.train]) & set(dataset.identities[fold.val])
        assert len(set(dataset.labels[fold.train])) == 5


def test_test_rows_are_in_no_fold():
    result = cross_validate(dataset_of(20, 2), 5, test=np.array([3, 4]))
    assert not result.split.tests_by_folds
    for split in result.split, *result.folds:
        assert not {3, 4} & {*split.train, *split.val}
