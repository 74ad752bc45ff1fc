import numpy as np
import pytest

from ical_ray import JobError
from ical_ray.data.corpus import Corpus
from ical_ray.data.splits import split_rows, warn_of_shared_rows


def rows(prefix="", **counts):
    labels = [label for label, count in counts.items() for _ in range(count)]
    return [f"{prefix}text {row}" for row in range(len(labels))], labels


def test_a_stratified_tenth_for_test_and_a_tenth_of_the_rest_for_validation():
    corpus = Corpus.of("text", {"train": rows(a=700, b=200, c=100)})
    split = split_rows(corpus)
    assert np.bincount(corpus.labels[split.test]).tolist() == [70, 20, 10]
    assert np.bincount(corpus.labels[split.val]).tolist() == [63, 18, 9]
    assert sorted([*split.train, *split.val, *split.test]) == list(range(1000))


def test_given_splits_are_kept():
    split = split_rows(Corpus.of("text", {"train": rows(a=50, b=50), "test": rows("other", b=7)}))
    assert (len(split.train), len(split.val), split.test.tolist()) == (90, 10, list(range(100, 107)))


def test_repeats_stay_on_one_side_and_tiny_classes_keep_a_training_row():
    texts, labels = rows(a=60, b=40, c=1, d=2)
    corpus = Corpus.of("text", {"train": (texts + texts[:90], labels + labels[:80] + ["a"] * 10)})
    split = split_rows(corpus)
    train, val, test = (set(corpus.hashes[part]) for part in (split.train, split.val, split.test))
    assert len(train) + len(val) + len(test) == len(train | val | test)
    assert set(corpus.labels[split.train]) == {0, 1, 2, 3}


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
        split_rows(Corpus.of("text", splits))


def test_the_fingerprint_follows_texts_labels_and_splits():
    texts, labels = rows(a=2, b=2)
    variants = [
        {"train": (texts, labels)},
        {"train": (["changed", *texts[1:]], labels)},
        {"train": (texts, labels[::-1])},
        {"train": (texts, ["a", "a", "c", "c"])},
        {"train": (texts[:3], labels[:3]), "test": (texts[3:], labels[3:])},
    ]
    assert len({Corpus.of("text", splits).fingerprint for splits in variants * 2}) == len(variants)


def test_given_test_rows_that_are_also_training_rows_are_counted_aloud(caplog):
    corpus = Corpus.of("text", {"train": rows(a=9, b=9), "val": rows("other", a=2), "test": rows(a=4)})
    warn_of_shared_rows(corpus, split_rows(corpus))
    assert caplog.messages == ["4 of the 4 test rows are also training rows, which flatters their score"]
