"""Seeded simulations, in which the true precision above any threshold is known."""

import numpy as np
import pytest
from scipy.stats import binom

from ical_ray.metrics import selective
from ical_ray.metrics.selective import RISK, lowest_threshold, rows_needed

PRECISION = 0.95
DRAWS = 150
MOST_BROKEN = binom.ppf(0.95, DRAWS, RISK)
CONFIDENCES = (np.arange(2000) + 0.5) / 2000
# Each maps a confidence to the chance of an error.
MODELS = {
    "good": lambda confidence: 0.003 + 0.5 * (1 - confidence) ** 7,
    "noisy labels": lambda confidence: 0.025 + 0.5 * (1 - confidence) ** 7,
    "weak": lambda confidence: 0.005 + 0.5 * (1 - confidence) ** 2,
    "just too poor": lambda confidence: np.full_like(confidence, 0.051),
}


def simulate(model, groups, sizes=lambda generator, count: 1, shown=lambda confidence: confidence, told=True):
    """Return in how many draws the promise broke, and the mean share accepted. A group's rows are all alike."""
    generator = np.random.default_rng(0)
    broken = 0
    shares = []
    for _ in range(DRAWS):
        confidence = generator.random(groups)
        is_right = generator.random(groups) > MODELS[model](confidence)
        rows = np.repeat(np.arange(groups), sizes(generator, groups))
        ids = rows if told else np.arange(len(rows))
        threshold = lowest_threshold(shown(confidence)[rows], is_right[rows], ids, PRECISION)
        accepted = CONFIDENCES[shown(CONFIDENCES) >= (np.inf if threshold is None else threshold)]
        broken += len(accepted) and MODELS[model](accepted).mean() > 1 - PRECISION
        shares.append(len(accepted) / len(CONFIDENCES))
    return broken, np.mean(shares)


def best_share(model):
    errors = np.cumsum(MODELS[model](CONFIDENCES[::-1])) / np.arange(1, len(CONFIDENCES) + 1)
    return np.mean(errors <= 1 - PRECISION)


@pytest.mark.parametrize(
    ("model", "rows", "least_of_best"),
    [("good", 300, 0.85), ("noisy labels", 2000, 0.75), ("weak", 2000, 0.75), ("just too poor", 300, 0)],
)
def test_the_promise_holds_and_most_of_what_could_be_is_accepted(model, rows, least_of_best):
    broken, share = simulate(model, rows)
    assert broken <= MOST_BROKEN
    assert share >= least_of_best * best_share(model)


def test_it_holds_for_groups_of_uneven_size_and_would_not_for_their_rows():
    def sizes(generator, count):
        return np.ceil(generator.lognormal(1, 0.8, count)).astype(int)

    broken, share = simulate("good", 400, sizes)
    assert broken <= MOST_BROKEN
    assert share > 0.6 * best_share("good")
    assert simulate("just too poor", 150, sizes)[0] <= MOST_BROKEN
    assert simulate("just too poor", 150, sizes, told=False)[0] > 3 * MOST_BROKEN


def test_it_holds_where_confidences_tie_and_saturate():
    broken, share = simulate("weak", 2000, shown=lambda confidence: (1.5 * confidence).round(1).clip(max=1))
    assert broken <= MOST_BROKEN
    assert share > 0.6 * best_share("weak")


def test_groups_whose_rows_err_apart_count_for_more_than_one_row_each():
    is_right = np.arange(2000) % 30 > 0  # too many errors for 200 rows to vouch for
    assert lowest_threshold(np.ones(2000), is_right, np.arange(2000) // 10, PRECISION)
    assert not lowest_threshold(np.ones(200), is_right[:200], np.arange(200), PRECISION)


def test_rows_that_are_their_own_groups_get_the_exact_binomial_test():
    confidence = np.linspace(1, 0, 300)
    is_right = np.arange(300) % 40 != 39
    evidence = selective._gather(confidence, is_right, np.arange(300), PRECISION)
    rows = evidence.rows.astype(int)
    expected = binom.cdf(np.cumsum(~is_right)[rows - 1], rows, 1 - PRECISION)
    np.testing.assert_allclose(selective._p_values(evidence, PRECISION, growth=1), expected)


@pytest.mark.parametrize(("precision", "fewest"), [(0.95, 45), (0.99, 230)])
def test_the_fewest_rows_that_can_vouch_do_and_fewer_are_told_what_they_lack(precision, fewest):
    def flawless(rows):
        return np.linspace(0.5, 1, rows), np.ones(rows, dtype=bool), np.arange(rows), precision

    assert lowest_threshold(*flawless(fewest)) == pytest.approx(0.5, abs=1e-4)
    assert lowest_threshold(*flawless(fewest - 1)) is None
    assert fewest <= 20 + rows_needed(*flawless(20)) <= 1.1 * fewest


def test_one_error_among_too_few_rows_does_not_condemn_the_model():
    assert rows_needed(np.linspace(1, 0.5, 15), np.arange(15) != 2, np.arange(15), PRECISION) == 30


def test_errors_among_the_surest_rows_do_not_end_the_tests():
    is_right = ~np.isin(np.arange(1000), [0, 3, 20])
    assert lowest_threshold(np.linspace(1, 0.5, 1000), is_right, np.arange(1000), PRECISION) < 0.5


def test_no_number_of_rows_helps_a_model_that_is_not_precise_enough_where_it_is_surest():
    held_out = (np.linspace(1, 0.5, 500), np.arange(500) % 8 != 7, np.arange(500), PRECISION)
    assert lowest_threshold(*held_out) is None
    assert rows_needed(*held_out) is None
    assert rows_needed(np.ones(1), np.zeros(1, dtype=bool), np.zeros(1), PRECISION) is None


@pytest.mark.parametrize("groups", [200, 800])
def test_it_holds_where_a_few_large_groups_have_nearly_all_the_errors(groups):
    """At any confidence, 38% of the rows are in such groups, and 15% of those are wrong: too many for any threshold."""
    generator = np.random.default_rng(0)
    broken = 0
    for _ in range(DRAWS):
        is_large = generator.random(groups) < 0.02
        is_right = generator.random(groups) > np.where(is_large, 0.15, 0.002)
        rows = np.repeat(np.arange(groups), np.where(is_large, 30, 1))
        broken += lowest_threshold(generator.random(groups)[rows], is_right[rows], rows, PRECISION) is not None
    assert broken <= RISK * DRAWS
