import numpy as np
import pytest
from scipy.special import expit, softmax

from ical_ray.metrics.mixture import mixture_weights

PRIOR = np.array([0.5, 0.5, 0.0])
TRUE_WEIGHTS = np.array([1.5, 0.2, 0.0])


def test_many_rows_give_the_weights_that_drew_their_labels():
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(5000, 4, 3))
    labels = generator.multinomial(1, softmax(scores @ TRUE_WEIGHTS, axis=1)).argmax(axis=1)
    weights, shift = mixture_weights(scores, labels, PRIOR)
    assert [*weights, shift] == pytest.approx([*TRUE_WEIGHTS, 0], abs=0.07)

    label_sets = (generator.random((5000, 4)) < expit(scores @ TRUE_WEIGHTS - 2)).astype(np.int8)
    label_sets[generator.random((5000, 4)) < 0.3] = -1
    weights, shift = mixture_weights(scores, label_sets, PRIOR)
    assert [*weights, shift] == pytest.approx([*TRUE_WEIGHTS, -2], abs=0.1)


def test_few_rows_that_are_all_right_leave_the_weights_near_their_prior():
    labels = np.array([0, 1, 0])
    scores = np.repeat(10 * np.eye(2)[labels, :, None], 3, axis=2)
    assert mixture_weights(scores, labels, PRIOR)[0] == pytest.approx(PRIOR, abs=0.01)


def test_members_that_mislead_get_next_to_nothing_and_never_less():
    labels = np.arange(200) % 2
    scores = np.repeat(-np.eye(2)[labels, :, None], 3, axis=2)
    assert mixture_weights(scores, labels, PRIOR)[0] == pytest.approx([0.01, 0.01, 0])
