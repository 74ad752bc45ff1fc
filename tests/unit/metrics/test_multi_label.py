"""Average precision and thresholds, against values worked by hand."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

from ical_ray.metrics.average_precision import average_precisions
from ical_ray.metrics.thresholds import best_thresholds


def ap(truth, method, scores=None):
    scores = -np.arange(len(truth)) if scores is None else np.array(scores)
    return average_precisions(scores[:, None], np.array(truth)[:, None], method)[0]


def test_average_precision_by_hand():
    truth = [1, 0, 0, 1, 1, 0]  # precisions 1, ½ and ⅗, of which the last also stands for the second
    assert ap(truth, "all-points") == pytest.approx((1 + 0.6 + 0.6) / 3)
    assert ap(truth, "11-point") == pytest.approx((4 * 1 + 7 * 0.6) / 11)
    assert ap([-1, 1, 0, -1, 0, 1, 1, 0], "11-point") == ap(truth, "11-point")
    assert np.isnan(ap([0, -1], "11-point"))


def test_a_recall_of_exactly_three_tenths_reaches_that_point():
    assert ap([1] * 3 + [0] * 10 + [1] * 7, "11-point") == pytest.approx((4 * 1 + 7 * 0.5) / 11)


def test_a_class_that_the_model_lacks_has_no_precision():
    assert ap([1, 0, 1], "all-points", [-np.inf] * 3) == ap([1, 0, 1], "11-point", [-np.inf] * 3) == 0


def test_the_order_of_tied_rows_counts_for_nothing():
    assert ap([1, 0, 0, 0], "all-points", [5] * 4) == ap([0, 0, 0, 1], "all-points", [5] * 4) == 0.25


@pytest.mark.parametrize("method", ["11-point", "all-points"])
def test_a_resample_scores_as_its_rows_would(method):
    rng = np.random.default_rng(0)
    scores, truth, copies = (
        rng.normal(size=(30, 4)),
        rng.choice([1, 0, -1], (30, 4), p=[0.1, 0.8, 0.1]),
        rng.multinomial(30, np.full(30, 1 / 30), 50),
    )
    spelt_out = [average_precisions(scores.repeat(own, 0), truth.repeat(own, 0), method) for own in copies]
    np.testing.assert_allclose(average_precisions(scores, truth, method, copies), spelt_out)


def test_a_common_class_has_its_own_threshold_and_rare_ones_share():
    rows = np.arange(40.0)[:, None]
    truth = (rows >= [20, 34, 34]).astype(int)
    assert best_thresholds(rows + np.array([100, 0, 0.25]), truth).tolist() == [119.5, 33.625, 33.625]
    assert best_thresholds(np.zeros((3, 2)), np.eye(3, 2, dtype=int)).tolist() == [-0.5, -0.5]


def test_shrunk_thresholds_give_a_higher_f1_on_new_rows():
    generator = np.random.default_rng(0)
    truth = (generator.random((5500, 40)) < 0.03).astype(np.int8)
    scores = 3.0 * truth + generator.normal(size=truth.shape)
    plain, shrunk = (best_thresholds(scores[:500], truth[:500], shrinkage) for shrinkage in (0, 30))
    plain_f1, shrunk_f1 = (f1_score(truth[500:], scores[500:] >= cuts, average="micro") for cuts in (plain, shrunk))
    assert shrunk_f1 > plain_f1 + 0.01
