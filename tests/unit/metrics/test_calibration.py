import numpy as np
import pytest
from scipy.special import expit

from ical_ray.metrics.calibration import sigmoid_scale_and_shift, softmax_scale
from ical_ray.metrics.scores import softmax


def test_calibration_undoes_a_known_distortion():
    rng = np.random.default_rng(0)
    honest = 2 * rng.normal(size=(100_000, 4))
    labels = (honest + rng.gumbel(size=honest.shape)).argmax(axis=1)
    assert softmax_scale(5 * honest, labels) == pytest.approx(1 / 5, rel=0.03)
    truth = (rng.random(honest.shape) < expit(honest)).astype(int)
    truth[rng.random(honest.shape) < 0.2] = -1
    assert sigmoid_scale_and_shift(honest / 4 - 1, truth) == pytest.approx((4, 4), rel=0.03)


def test_a_few_rows_that_are_all_right_do_not_make_the_model_certain():
    logits = np.tile([[1.0, 0.0], [0.0, 1.0]], (4, 1))
    assert softmax(softmax_scale(logits, logits.argmax(axis=1)) * logits).max() == pytest.approx(9 / 10, abs=1e-3)
