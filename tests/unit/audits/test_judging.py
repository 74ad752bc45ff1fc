"""Simulated logits, whose true classes and wrong labels are known."""

import numpy as np
import pytest

from ical_ray.audits.judging import judge
from ical_ray.tasks.config import TaskConfig
from ical_ray.tasks.multi_label import MultiLabel
from ical_ray.tasks.single_label import SingleLabel

ROWS = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate(rng, classes, strength, rows=ROWS):
    """The true classes, and logits that are proportional to their exact log-odds."""
    truth = rng.integers(classes, size=rows)
    return truth, (strength * np.eye(classes)[truth] + rng.normal(size=(rows, classes))).astype(np.float32)


def judged(logits, labels, identities=None):
    config = TaskConfig(classes=[str(number) for number in range(logits.shape[1])])
    task = SingleLabel(config) if labels.ndim == 1 else MultiLabel(config)
    return judge(task, logits, labels, np.arange(len(labels), dtype=np.uint64) if identities is None else identities)


def with_a_twin(rng, logits, labels, share):
    """Give a share of class 0 to a new last class."""
    twin = logits[:, :1] + np.log(share / (1 - share)) + 0.3 * rng.normal(size=(len(logits), 1))
    is_moved = (labels == 0) & (rng.random(len(labels)) < share)
    return np.hstack([logits, twin]).astype(np.float32), np.where(is_moved, logits.shape[1], labels)


@pytest.mark.parametrize("steps", [range(1, 20), [1]], ids=["to any class", "to the next class"])
def test_the_wrong_labels_are_counted_listed_and_mended(rng, steps):
    truth, logits = simulate(rng, 20, strength=6)
    labels = truth.copy()
    labels[:100] = (truth[:100] + rng.choice(steps, 100)) % 20
    judgement = judged(logits, labels)
    assert 90 <= judgement.estimated_wrong <= 110
    assert 98 <= len(judgement.suspects) <= 130
    assert (judgement.suspects[:100] < 100).mean() > 0.95
    assert (judgement.suggested == truth[judgement.suspects]).mean() > 0.95
    assert (np.diff(judgement.scores) <= 0).all()
    assert not judgement.twins


@pytest.mark.parametrize(("classes", "strength"), [(2, 8), (2, 1), (10, 3)])
def test_a_models_own_errors_are_not_taken_for_wrong_labels(rng, classes, strength):
    truth, logits = simulate(rng, classes, strength)
    judgement = judged(logits, truth)
    errors = (logits.argmax(axis=1) != truth).sum()
    assert judgement.beats_chance
    assert len(judgement.suspects) <= errors / 4
    assert not judgement.twins


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_a_model_that_learnt_nothing_finds_nothing(rng, classes):
    truth, logits = simulate(rng, classes, strength=0)
    judgement = judged(logits, truth)
    assert (judgement.beats_chance, len(judgement.suspects), judgement.twins) == (False, 0, [])


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_a_class_that_was_split_is_merged_and_makes_no_suspects(rng, share):
    truth, logits = simulate(rng, 4, strength=7)
    judgement = judged(*with_a_twin(rng, logits, truth, share))
    assert [twins.classes for twins in judgement.twins] == [(0, 4)]
    assert judgement.merged_into[0] == judgement.merged_into[4]
    assert len(judgement.suspects) == 0


def test_three_parts_of_a_class_all_go_to_the_largest(rng):
    truth, logits = simulate(rng, 2, strength=7)
    judgement = judged(*with_a_twin(rng, *with_a_twin(rng, logits, truth, 0.2), 0.8))
    assert judgement.merged_into.tolist() == [3, 1, 3, 3]


def test_distinct_classes_with_many_exchanged_labels_are_not_merged(rng):
    truth, logits = simulate(rng, 3, strength=7)
    labels = np.where((truth < 2) & (rng.random(ROWS) < 0.3), 1 - truth, truth)
    logits[:, :2] += 0.8 * logits[:, 1::-1]
    judgement = judged(logits, labels)
    assert not judgement.twins
    assert (labels != truth)[judgement.suspects].mean() > 0.9


def test_copies_are_no_evidence(rng):
    truth, logits = simulate(rng, 3, strength=7, rows=12)
    logits, labels = with_a_twin(rng, logits, truth, 0.5)
    copies = np.repeat(np.arange(12), 100)
    assert not judged(logits[copies], labels[copies], copies.astype(np.uint64)).twins


def test_multi_label_rows_gain_and_lose_labels_and_unsure_ones_are_left_alone(rng):
    truth = (rng.random((ROWS, 6)) < 0.3).astype(np.int8)
    logits = (8 * truth - 4 + rng.normal(size=truth.shape)).astype(np.float32)
    logits = np.hstack([logits, logits[:, :1] + 0.3 * rng.normal(size=(ROWS, 1))])
    is_moved = truth[:, :1] * (rng.random((ROWS, 1)) < 0.3)
    truth = np.hstack([truth[:, :1] - is_moved, truth[:, 1:], is_moved]).astype(np.int8)
    labels = truth.copy()
    labels[:60, 2] = 1 - truth[:60, 2]
    labels[60:120, 3] = -1
    judgement = judged(logits, labels)
    assert [twins.classes for twins in judgement.twins] == [(0, 6)]
    assert sorted(judgement.suspects) == list(range(60))
    assert (judgement.suggested == truth[judgement.suspects]).all()
