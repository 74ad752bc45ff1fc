import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from ical_ray.metrics.confidence import precision_curve, reliability


def test_rows_of_equal_confidence_are_accepted_together():
    curve = precision_curve(np.array([0.6, 0.9, 0.6, 0.3]), np.array([True, True, False, False]))
    assert curve.thresholds.tolist() == [0.9, 0.6, 0.3]
    assert curve.shares.tolist() == [0.25, 0.75, 1]
    assert curve.precisions == pytest.approx([1, 2 / 3, 1 / 2])


def test_the_bins_are_scikit_learns_and_the_error_is_their_mean_gap():
    rng = np.random.default_rng(0)
    probabilities = np.append(rng.uniform(0.3, 1, 999), 1)
    came_true = rng.random(1000) < probabilities**2
    found = reliability(probabilities, came_true)
    frequencies, means = calibration_curve(came_true, probabilities, n_bins=10)
    np.testing.assert_allclose([found.frequencies, found.probabilities], [frequencies, means])
    assert found.error == pytest.approx(np.average(abs(frequencies - means), weights=found.counts))


def test_exact_probabilities_show_the_error_by_chance():
    rng = np.random.default_rng(0)
    probabilities = rng.beta(5, 1, 500)
    draws = [reliability(probabilities, rng.random(500) < probabilities) for _ in range(300)]
    assert np.mean([draw.error for draw in draws]) == pytest.approx(draws[0].error_by_chance, rel=0.05)
