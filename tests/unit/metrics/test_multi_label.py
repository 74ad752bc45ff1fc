"""Average precision, F1 and thresholds, against values worked by hand."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

from ical_ray.metrics.average_precision import average_precisions
from ical_ray.metrics.paired import resamples, verdict, with_both_noises
from ical_ray.metrics.thresholds import best_thresholds, f1_scores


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


def test_the_order_of_tied_rows_counts_for_nothing():
    assert ap([1, 0, 0, 0], "all-points", [5] * 4) == ap([0, 0, 0, 1], "all-points", [5] * 4) == 0.25


@pytest.mark.parametrize("method", ["11-point", "all-points"])
def test_a_resample_scores_as_its_rows_would(method):
    rng = np.random.default_rng(0)
    scores, truth, copies = (
        rng.normal(size=(30, 4)),
        rng.choice([1, 0, -1], (30, 4), p=[0.1, 0.8, 0.1]),
        resamples(30)[:50],
    )
    spelt_out = [average_precisions(scores.repeat(own, 0), truth.repeat(own, 0), method) for own in copies]
    np.testing.assert_allclose(average_precisions(scores, truth, method, copies), spelt_out)


def test_equally_good_arms_seldom_get_a_verdict_on_map():
    rng, copies, verdicts = np.random.default_rng(0), resamples(100)[:100], []
    for _ in range(200):
        truth = (rng.random((100, 4)) < 0.15).astype(int)
        # Each arm errs on rows of its own, whatever the seed.
        arms = 2 * truth + rng.normal(size=(2, 1, 100, 4)) + 0.3 * rng.normal(size=(2, 3, 100, 4))
        own, drawn = (
            np.array(
                [[np.nanmean(average_precisions(run, truth, "11-point", rows), -1) for run in arm] for arm in arms]
            )
            for rows in (None, copies)
        )
        verdicts.append(verdict(with_both_noises(own[1] - own[0], (drawn[1] - drawn[0]).mean(0).var(), 100).interval()))
    assert 0.005 <= 1 - verdicts.count("inconclusive") / 200 <= 0.08


def test_f1_is_scikit_learns_without_difficult_rows_and_classes_that_have_no_positive():
    rng = np.random.default_rng(0)
    predicted, truth = rng.random((50, 4)) < 0.4, rng.choice([1, 0, -1], (50, 4)) * [1, 1, 1, 0]
    found, counted = f1_scores(predicted, truth), (truth[:, :3] == 1, (predicted & (truth >= 0))[:, :3])
    assert found.micro == pytest.approx(f1_score(*counted, average="micro"))
    np.testing.assert_allclose(found.each, [*f1_score(*counted, average=None), np.nan])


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
    assert (
        f1_scores(scores[500:] >= shrunk, truth[500:]).micro
        > f1_scores(scores[500:] >= plain, truth[500:]).micro + 0.01
    )
