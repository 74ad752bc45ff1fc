"""Numbers and names as text, for the report and the terminal alike. A figure that is None becomes an empty text."""

import math
from collections.abc import Sequence


def decimals_for(ends: Sequence[float] | None) -> int:
    """Return the decimals of a percentage that its interval allows: down to the first digit of half its width."""
    if not ends:
        return 1
    half_width = 50 * (ends[1] - ends[0])
    return 0 if half_width >= 1 else 1 if half_width >= 0.1 else 2


def rounded_percent(share: float | None, ends: Sequence[float] | None) -> str:
    """Return a score no finer than its interval allows."""
    return percent(share, decimals_for(ends))


def percent_of_rows(share: float | None, rows: int) -> str:
    """Return a score that has no interval, such as a validation score, no finer than so many rows allow."""
    if share is None:
        return ""
    smoothed = (share * rows + 2) / (rows + 4)  # Agresti and Coull
    half_width = 2 * math.sqrt(smoothed * (1 - smoothed) / (rows + 4))
    return percent(share, min(decimals_for([share - half_width, share + half_width]), 1))


def whole_percent(share: float | None) -> str:
    """Return one class's score, which rests on a part of the rows."""
    return percent(share, 0)


def exact_percent(share: float | None) -> str:
    """Return a figure that the user gave, with the digits that it was given with."""
    return "" if share is None else f"{100 * share:g}%"


def percent(share: float | None, decimals: int = 1) -> str:
    """Return a share as a percentage. Only a perfect one reads as 100%, and only zero as 0%."""
    if share is None:
        return ""
    step = 10**-decimals / 100
    if 1 - step / 2 <= share < 1:
        return f">{1 - step:.{decimals}%}"
    if 0 < share <= step / 2:
        return f"<{step:.{decimals}%}"
    return f"{share:.{decimals}%}"


def percent_range(ends: Sequence[float] | None) -> str:
    """Return a score's interval as in "79% to 86%", rounded outwards."""
    if not ends:
        return ""
    decimals = decimals_for(ends)
    steps = 100 * 10**decimals
    low = math.floor(round(ends[0] * steps, 6)) / steps
    high = math.ceil(round(ends[1] * steps, 6)) / steps
    return f"{low:.{decimals}%} to {high:.{decimals}%}"


def with_interval(share: float | None, ends: Sequence[float] | None) -> str:
    """Return a score as in "82% (95% interval 79% to 86%)"."""
    if share is None:
        return "undefined"
    score = rounded_percent(share, ends)
    return f"{score} (95% interval {percent_range(ends)})" if ends else score


def confidence(threshold: float) -> str:
    """Return a confidence, rounded down. One near 1 gets the digits that tell it from 1."""
    nines = math.floor(-math.log10(max(1 - threshold, 1e-5)))
    decimals = nines + 1 if threshold >= 0.99 else 2
    return f"{math.floor(threshold * 10**decimals) / 10**decimals:.{decimals}f}"


def degrees(angle: float | None) -> str:
    return "" if angle is None else f"{angle:.1f}°"


def points(difference: float | None) -> str:
    """Return a difference in percentage points. Only zero reads as zero, since a sign may decide a verdict."""
    if difference is None:
        return ""
    value = round(100 * difference, 9)
    if value == 0:
        return "0.00"
    if abs(value) < 0.005:
        return f"{value:+.1g}"
    return f"{value:+.2f}"


def interval(ends: Sequence[float] | None) -> str:
    return f"{points(ends[0])} to {points(ends[1])}" if ends else ""


def counted(number: int, noun: str) -> str:
    """Return the number and the noun, as in "1 row" and "2,000 rows"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(items: Sequence[str]) -> str:
    """Return the items as in "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def quoted(name: str) -> str:
    return f"“{name}”"


def paired_points(difference: float, ends: Sequence[float] | None) -> tuple[str, str]:
    """Return a difference and its interval in points, with one decimal unless more are needed to show a sign."""

    def signed(value: float) -> str:
        return f"{100 * value:+.1f}" if abs(value) >= 0.0005 else points(value)

    return signed(difference), f"{signed(ends[0])} to {signed(ends[1])}" if ends else ""
