"""Numbers and names as text, for the report and the terminal alike. A figure that is None becomes an empty text."""

from collections.abc import Sequence


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.2%}"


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
