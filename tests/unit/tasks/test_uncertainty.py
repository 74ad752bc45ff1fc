"""Seeded simulations of models whose true scores are known."""

import numpy as np
import pytest
from scipy import stats

from ical_ray.metrics import resampling
from ical_ray.metrics.outcomes import Outcomes
from ical_ray.metrics.paired import over_seeds, verdict
from ical_ray.metrics.resampling import Groups
from ical_ray.tasks.metrics import accuracy, balanced_accuracy, mean_average_precision, metrics_of_task
from ical_ray.tasks.uncertainty import paired_difference, row_noise, score_interval

SHARES = {"single-label": np.array([0.7, 0.2, 0.07, 0.03]), "multi-label": np.array([0.3, 0.1, 0.05])}
INDEPENDENT = np.ones(200, dtype=int)
CUSTOMERS = np.tile([1, 2, 3, 4, 10, 20], 8)  # each one's rows


@pytest.fixture(autouse=True)
def fewer_samples(monkeypatch):
    monkeypatch.setattr(resampling, "MOST_SAMPLES", 60)


def simulate(rng, task, sizes, skills):
    """Return each model's outcomes, and the rows' groups. A group's rows share 60% of their noise."""
    group_ids = np.arange(len(sizes)).repeat(sizes)
    shares = SHARES[task]
    shape = len(group_ids), len(shares)

    def noise():
        return 0.6**0.5 * rng.normal(size=(len(sizes), len(shares)))[group_ids] + 0.4**0.5 * rng.normal(size=shape)

    labels = rng.choice(len(shares), shape[0], p=shares) if task == "single-label" else rng.random(shape) < shares
    truth = np.eye(len(shares))[labels] if task == "single-label" else labels
    difficulty = noise()
    models = []
    for skill in skills:
        logits = skill * truth + 0.7 * difficulty + 0.7 * noise()
        if task == "single-label":
            models.append(Outcomes(labels, logits.argmax(axis=1), len(shares)))
        else:
            models.append(Outcomes(labels.astype(np.int8), logits > 1.5, len(shares), logits))
    return models, group_ids


def right_in(rows, right):
    return Outcomes(np.ones(rows, dtype=int), (np.arange(rows) < right).astype(int), 2)


@pytest.mark.parametrize(("rows", "right"), [(57, 47), (30, 30), (10, 0), (3080, 2898)])
def test_the_interval_of_an_accuracy_is_wilsons(rows, right):
    wilson = stats.binomtest(right, rows).proportion_ci(method="wilson")
    assert score_interval(accuracy, right_in(rows, right), Groups(np.arange(rows))) == pytest.approx(list(wilson))


def test_a_rare_class_that_is_all_right_leaves_doubt():
    labels = (np.arange(1000) < 4).astype(int)
    low, high = score_interval(balanced_accuracy, Outcomes(labels, labels, 2), Groups(np.arange(1000)))
    assert (low < 0.85, high) == (True, 1)


def test_one_group_tells_nothing():
    one = Groups(np.zeros(50))
    assert score_interval(accuracy, right_in(50, 40), one) == [0, 1]
    assert paired_difference(accuracy, right_in(50, 50), right_in(50, 0), one).interval() is None


@pytest.mark.parametrize(("mended", "expected"), [(0, "inconclusive"), (4, "inconclusive"), (7, "better")])
def test_a_handful_of_rows_makes_no_verdict(mended, expected):
    found = paired_difference(accuracy, right_in(500, 400 + mended), right_in(500, 400), Groups(np.arange(500)))
    assert verdict(found.interval()) == expected


@pytest.mark.parametrize("sizes", [INDEPENDENT, CUSTOMERS], ids=["independent", "groups"])
@pytest.mark.parametrize("task", SHARES)
def test_intervals_cover_the_true_score_and_equal_models_seldom_get_a_verdict(task, sizes):
    rng = np.random.default_rng(0)
    metrics = metrics_of_task(task).values()
    (population,), _ = simulate(rng, task, np.ones(100_000, dtype=int), [2])
    true_scores = [metric(population) for metric in metrics]
    covered, false = [], []
    for _ in range(200):
        (ours, theirs), group_ids = simulate(rng, task, sizes, [2, 2])
        groups = Groups(group_ids)
        intervals = [score_interval(metric, ours, groups) for metric in metrics]
        covered.append([low <= score <= high for (low, high), score in zip(intervals, true_scores, strict=True)])
        differences = [paired_difference(metric, ours, theirs, groups) for metric in metrics]
        false.append([verdict(difference.interval()) != "inconclusive" for difference in differences])
    assert np.mean(covered, axis=0).min() >= 0.92  # 95%, less two standard errors of the simulation
    assert np.mean(false, axis=0).max() <= 0.08


def test_correlated_rows_give_false_verdicts_unless_whole_groups_are_resampled():
    rng = np.random.default_rng(0)
    false = []
    for _ in range(2000):
        models, group_ids = simulate(rng, "single-label", CUSTOMERS, [2, 2])
        by_group, by_row = Groups(group_ids), Groups(np.arange(len(group_ids)))
        differences = [paired_difference(accuracy, *models, groups) for groups in (by_group, by_row)]
        false.append([verdict(difference.interval()) != "inconclusive" for difference in differences])
    by_group, by_row = np.mean(false, axis=0)
    assert by_group <= 0.05
    assert by_row > 0.2


@pytest.mark.parametrize("task", SHARES)
def test_a_real_gap_is_found_among_groups_by_every_metric(task):
    (ours, theirs), group_ids = simulate(np.random.default_rng(0), task, np.tile(CUSTOMERS, 4), [2.5, 1.5])
    for metric in metrics_of_task(task).values():
        assert verdict(paired_difference(metric, ours, theirs, Groups(group_ids)).interval()) == "better"


def test_equally_good_arms_seldom_get_a_verdict_on_map():
    rng = np.random.default_rng(0)
    verdicts = []
    for _ in range(150):
        truth = (rng.random((100, 4)) < 0.15).astype(int)
        # Each arm errs on rows of its own, whatever the seed.
        scores = 2 * truth + rng.normal(size=(1, 2, 100, 4)) + 0.3 * rng.normal(size=(3, 2, 100, 4))
        pairs = [[Outcomes(truth, arm > 1, 4, arm, "11-point") for arm in seed] for seed in scores]
        by_seed = np.array([mean_average_precision(ours) - mean_average_precision(theirs) for ours, theirs in pairs])
        noise = row_noise(mean_average_precision, pairs, Groups(np.arange(100)))
        verdicts.append(verdict(over_seeds(by_seed, noise).interval()))
    assert 0.005 <= 1 - verdicts.count("inconclusive") / 150 <= 0.08
