"""How finely a figure without an interval is shown, and how a name may break."""

from ical_ray.report.formatting import confidence, percent_of_rows, whole_percent
from ical_ray.report.page import breakable


def test_a_score_is_no_finer_than_its_rows_allow():
    assert [percent_of_rows(0.82456, rows) for rows in (30, 1000, 10**4, 10**8)] == ["82%", "82%", "82.5%", "82.5%"]
    assert [whole_percent(share) for share in (0, 0.004, 0.996, 1, None)] == ["0%", "<1%", ">99%", "100%", ""]


def test_a_confidence_is_rounded_down_and_told_from_one():
    assert [confidence(value) for value in (0.567, 0.9958, 0.999967)] == ["0.56", "0.995", "0.99996"]


def test_a_name_may_break_after_its_underscores_and_stays_text():
    assert breakable("is <b>_a__b c") == 'is <span class="whole">&lt;b&gt;_<wbr>a__<wbr>b</span> c'
