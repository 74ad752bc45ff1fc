"""A comparison's finding, and how its arms are drawn."""

import pytest

from ical_ray.report.charts import pen
from ical_ray.report.sentences import comparison_finding


def test_a_sweeps_finding_says_where_the_baseline_failed():
    baseline = {"name": "a", "baseline": None, "status": "finished", "verdict": None}
    rival = baseline | {"name": "b", "baseline": "a", "verdict": "inconclusive"}
    assert "failed" not in comparison_finding([baseline, rival] * 2)
    assert "In 1 table the baseline failed" in comparison_finding(
        [baseline | {"status": "failed"}, rival, baseline, rival]
    )


@pytest.mark.parametrize(
    ("gaps", "interval", "finding"),
    [
        (
            [1, -2, 3],
            [-0.1, 0.1],
            "a (+1.00 points), b (-2.00 points) and c (+3.00 points) cannot be told apart from base on this data.",
        ),
        (
            [1, -2, 3, 0],
            [-0.1, 0.1],
            "4 arms, from b (-2.00 points) to c (+3.00 points), cannot be told apart from base on this data.",
        ),
        ([1], None, "One seed gives no interval, so a (+1.00 points) has no verdict."),
        (
            [1, -2, 3, 0],
            None,
            "One seed gives no interval, so 4 arms, from b (-2.00 points) to c (+3.00 points), have no verdict.",
        ),
    ],
)
def test_a_finding_names_a_few_arms_and_counts_many(gaps, interval, finding):
    baseline = {"name": "base", "baseline": None, "status": "finished", "verdict": None}
    rival = baseline | {"baseline": "base", "verdict": "inconclusive", "interval": interval}
    rivals = [rival | {"name": name, "difference": gap / 100} for name, gap in zip("abcd", gaps, strict=False)]
    assert comparison_finding([baseline, *rivals]) == finding


def test_nineteen_arms_are_each_drawn_differently():
    assert len({pen(number) for number in range(19)}) == 19
