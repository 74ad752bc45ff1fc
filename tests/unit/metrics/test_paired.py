import numpy as np
import pytest
from scipy import stats

from ical_ray.metrics.outcomes import Outcomes
from ical_ray.metrics.paired import Difference, over_folds, over_seeds, verdict
from ical_ray.metrics.resampling import Groups
from ical_ray.tasks.metrics import accuracy
from ical_ray.tasks.uncertainty import row_noise


def on_one_split(differences):
    """From each seed's difference in each row's accuracy, (seeds, rows)."""
    labels = np.ones(differences.shape[1], dtype=int)
    pairs = [(Outcomes(labels, seed > 0, 2), Outcomes(labels, seed < 0, 2)) for seed in differences]
    return over_seeds(differences.mean(axis=1), row_noise(accuracy, pairs, Groups(np.arange(len(labels)))))


def test_folds_average_their_seeds_and_take_nadeau_and_bengios_variance():
    differences = np.array([[0.0, 0.02], [0.02, 0.02], [0.01, 0.05], [0.04, 0.04], [0.1, 0.0]])  # means 0.01 to 0.05
    half = stats.t.ppf(0.975, 4) * np.sqrt((1 / 5 + 1 / 4) * 0.00025)
    assert over_folds(differences, 100).interval() == pytest.approx((0.03 - half, 0.03 + half))


def test_a_fixed_split_adds_the_seeds_variance_to_a_paired_bootstraps():
    rng = np.random.default_rng(0)
    differences = rng.choice([-1.0, 0, 1], (4, 200), p=[0.1, 0.75, 0.15])
    of_seeds = differences.mean(axis=1).var(ddof=1) / 4
    of_rows = differences.mean(axis=0)[rng.integers(200, size=(40_000, 200))].mean(axis=1).var()
    found = on_one_split(differences)
    assert found.mean == pytest.approx(differences.mean())
    assert found.variance == pytest.approx(of_seeds + of_rows, rel=0.02)
    satterthwaite = (of_seeds + of_rows) ** 2 / (of_seeds**2 / 3 + of_rows**2 / 199)
    assert found.degrees_of_freedom == pytest.approx(satterthwaite, rel=0.04)


def test_one_seed_gives_no_interval_however_large_the_gap():
    assert on_one_split(np.ones((1, 1000))).interval() is None
    assert verdict(None) == "inconclusive"


def test_arms_that_agree_on_every_row_are_inconclusive():
    for found in on_one_split(np.zeros((3, 50))), over_folds(np.zeros((5, 1)), 50):
        assert (found.interval(), verdict(found.interval())) == ((0, 0), "inconclusive")


@pytest.mark.parametrize(("rows", "disagreeing"), [(30, 0.05), (300, 0.01), (900, 0.01)])
def test_two_folds_that_tie_by_chance_give_no_false_verdict(rows, disagreeing):
    shares = [disagreeing / 2, 1 - disagreeing, disagreeing / 2]
    differences = np.random.default_rng(0).multinomial(rows, shares, size=(4000, 2, 1)) @ [-1, 0, 1] / rows
    assert np.mean([verdict(over_folds(own, rows).interval()) != "inconclusive" for own in differences]) < 0.05


def test_folds_that_tie_on_a_wide_gap_give_a_verdict():
    assert verdict(over_folds(np.full((5, 1), -0.5), 20).interval()) == "worse"


def test_an_interval_takes_the_variance_at_its_end():
    quantile = stats.t.ppf(0.975, 99)
    half = quantile * 0.01
    assert Difference(0.01, 1e-6, 99, null_variance=1e-4).interval() == pytest.approx((0.01 - half, 0.01 + half))
    half = 0.1 - Difference(0.1, 5e-5, 99, null_variance=4e-4).interval()[0]
    assert half == pytest.approx(quantile * np.sqrt(5e-5 + 3.5e-4 * (half / 0.1) ** 2))


def test_intervals_are_joint_and_hold_no_impossible_difference():
    assert Difference(0, 1e-4, 4).interval(comparisons=3)[1] == pytest.approx(0.01 * stats.t.ppf(1 - 0.025 / 3, 4))
    assert Difference(0.5, 1, 4).interval() == (-1, 1)


@pytest.mark.parametrize(
    ("ends", "expected"),
    [((1e-6, 1), "better"), ((-1, -1e-6), "worse"), ((0, 1), "inconclusive"), ((-1, 0), "inconclusive")],
)
def test_a_verdict_is_given_exactly_when_the_interval_excludes_zero(ends, expected):
    assert verdict(ends) == expected


def sample(rng, rows, signals):
    """Each arm sees features of its own. Arms with equal signals are equally good in truth, yet err on other rows."""
    labels = rng.choice([-1, 1], rows)
    return [rng.normal(size=(rows, 8)) + signal * labels[:, None] for signal in signals], labels


def hits(rng, features, labels, train, test):
    """Least squares on a random four fifths of the training rows, which stands for the luck of a seed."""
    train = rng.permutation(train)[: len(train) * 4 // 5]
    weights = np.linalg.solve(features[train].T @ features[train], features[train].T @ labels[train])
    return (np.sign(features[test] @ weights) == labels[test]).astype(float)


def verdicts(rng, design, signals):
    arms, labels = sample(rng, 400, signals)
    rows = np.arange(len(labels))
    if design == "folds":
        splits = [(rows[rows % 5 != fold], rows[rows % 5 == fold]) for fold in range(5)]
        scores = np.array([[[hits(rng, arm, labels, *split).mean()] for split in splits] for arm in arms])
        found = [over_folds(own - scores[0], 80) for own in scores[1:]]
    else:
        scores = np.array([[hits(rng, arm, labels, rows[:250], rows[250:]) for _ in range(5)] for arm in arms])
        found = [on_one_split(own - scores[0]) for own in scores[1:]]
    return [verdict(difference.interval(len(found))) for difference in found]


@pytest.mark.parametrize("arms", [2, 4])
@pytest.mark.parametrize("design", ["folds", "one split"])
def test_equal_arms_get_a_false_verdict_about_one_time_in_twenty_at_most(design, arms):
    rng = np.random.default_rng(0)
    false = np.mean([set(verdicts(rng, design, [0.3] * arms)) != {"inconclusive"} for _ in range(1000)])
    assert false <= 0.065  # 5%, and two standard errors of the simulation


@pytest.mark.parametrize("design", ["folds", "one split"])
def test_a_real_gap_is_found(design):
    rng = np.random.default_rng(0)
    found = [verdicts(rng, design, [0.3, 0.6])[0] for _ in range(200)]  # about 79% against 95%
    assert found.count("better") >= 170
    assert "worse" not in found
