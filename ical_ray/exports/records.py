"""What `ical export` says of its folder. docs/export.md describes each field."""

from typing import TypedDict

from ical_ray.metrics.paired import Verdict
from ical_ray.runs.records import Abstention


class Int8Cost(TypedDict):
    """The int8 export beside the run's own model, on the same labelled rows."""

    rows: int
    metric: str  # as in `train.metric`
    score: float | None
    float32_score: float | None
    difference: float
    interval: list[float] | None  # None if the rows are all of one group
    verdict: Verdict  # about int8
    changed_rows: int  # whose prediction is another
    abstention: Abstention | None
    float32_abstention: Abstention | None


class ExportResult(TypedDict):
    """What `ical export --json` prints."""

    folder: str
    bytes: int
    requirements: list[str]
    int8: bool
    checked_inputs: int
    largest_difference: float  # of a probability from the run's own, on those made-up inputs
    int8_cost: Int8Cost | None  # None without `--int8`, or without labelled rows
    abstention: Abstention | None  # of the run's own model, on its test rows
    warnings: list[str]
    run_dir: str
