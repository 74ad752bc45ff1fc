import numpy as np

from ical_ray.pipelines.reference import REFERENCE_ROWS, choose_rows
from ical_ray.tasks.config import TaskConfig
from ical_ray.tasks.registry import task_of


def chosen(labels, classes, task="single-label", distinct=10**9):
    hashes = np.random.default_rng(0).permutation(len(labels)).astype(np.uint64) % distinct
    config = TaskConfig(task=task, classes=[str(number) for number in range(classes)])
    return choose_rows(task_of(config), labels, hashes)


def test_the_sample_is_bounded_and_has_every_class():
    labels = np.repeat(np.arange(4), [40_000, 10_000, 3, 1])
    counts = np.bincount(labels[chosen(labels, 4)])
    assert counts.sum() == REFERENCE_ROWS
    assert counts[2:].tolist() == [3, 1]
    assert round(counts[0] / counts[1], 1) == 2
    many = np.arange(12_000) % 6000
    assert sorted(many[chosen(many, 6000)]) == list(range(6000))


def test_copies_of_an_input_take_one_place():
    assert len(chosen(np.zeros(500, dtype=np.int64), 2, distinct=7)) == 7


def test_a_rare_label_and_rows_without_labels_are_in_it():
    labels = np.zeros((20_000, 2), dtype=np.int8)
    labels[2:, 0] = 1
    labels[-1, 1] = 1
    assert {0, 1, 19_999} <= set(chosen(labels, 2, "multi-label"))
