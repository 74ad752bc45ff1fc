"""Turns the cells of `data.time_column` into moments that can be ordered."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from ical_ray.errors import JobError

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")  # `03042026` is none, and may be a date
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_A_NUMBER = "a number"


def parse_times(cells: pa.Array, place: Callable[[int], str]) -> np.ndarray:
    """Return the cells as float64 if they are numbers, and else as datetime64, in UTC if they have zones.

    All must be of one kind, since nothing says in which zone a time without one lies. `place` names a row.
    """
    encoded = cells.dictionary_encode()  # which lists the distinct cells in the order of their first rows
    indices = encoded.indices.to_numpy()
    texts = [text.strip() for text in encoded.dictionary.to_pylist()]

    def refusal(index: int, cause: str) -> JobError:
        row = int(np.argmax(indices == index))
        return JobError(f"{place(row)}: data.time_column {cause}")

    values = []
    first_kind = None
    for index, text in enumerate(texts):
        if not text:
            raise refusal(index, "is empty, so the row cannot be placed in time. Fill it in, or remove the row.")
        try:
            value, kind = _parse_time(text)
        except ValueError:
            advice = "Write it as year-month-day, as in 2026-03-04 or 2026-03-04T09:30:00+01:00, or as a number."
            raise refusal(index, f"is {text[:40]!r}, which is no ISO 8601 date or time. {advice}") from None
        first_kind = first_kind or kind
        if kind != first_kind:
            clash = f"is {text[:40]!r}, {kind}, and {texts[0][:40]!r} at {place(0)} is {first_kind}."
            raise refusal(index, f"{clash} Write them all alike, so that they can be ordered.")
        values.append(value)
    return np.array(values, np.float64 if first_kind == _A_NUMBER else "datetime64[us]")[indices]


def format_time(time: np.generic) -> str:
    """Return one of `parse_times`' values as text, no finer than it is."""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, unit="auto"))
    return np.format_float_positional(time.item(), trim="-")


def _parse_time(text: str) -> tuple[float, str]:
    """Return a number, or a time's microseconds since 1970, and its kind in words."""
    if _NUMBER.fullmatch(text):
        return float(text), _A_NUMBER
    time = datetime.fromisoformat(text.replace(" UTC", "Z"))  # as BigQuery and Rails write the zone
    if time.tzinfo is None:
        return (time.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND, "a time without a zone"
    return (time - _EPOCH) // _MICROSECOND, "a time with a zone"
