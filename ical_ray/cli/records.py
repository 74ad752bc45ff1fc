"""The JSON that only the command line gives. In Python, `ical_ray.predict` returns an Arrow table."""

from typing import Any, TypedDict


class PredictResult(TypedDict):
    """What `ical predict --json` prints."""

    rows: int
    output: str | None  # the file that was written
    predictions: list[dict[str, Any]] | None  # without such a file: each row's columns, and those of its `Decision`
