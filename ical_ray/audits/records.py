"""The JSON of an audit."""

from typing import NotRequired, TypedDict

from ical_ray.runs.records import BackendName, Places


class Suspect(TypedDict):
    """A row whose label is probably wrong. In multi-label data, `label` and `suggested` are lists."""

    row: int  # from 0: among the rows of its table, or else of the dataset
    id: str
    label: str | list[str]
    suggested: str | list[str]
    score: float  # the estimated probability that the label is wrong
    file: str | None  # None for a built-in dataset
    text: NotRequired[str]
    image: NotRequired[str | None]  # its name, if it has one


class Merge(TypedDict):
    """Two classes that the model cannot tell apart."""

    classes: list[str]  # the one with more rows comes first
    rows: list[int]  # of each
    auroc: float  # of telling one from the other, where 0.5 is chance
    auroc_against_others: float  # of telling them from the other classes


class AuditFindings(TypedDict):
    """An audit's `result.json`."""

    finding: str
    task: str
    modality: str
    rows: int
    unjudged_rows: int
    estimated_wrong: int
    suspects: list[Suspect]
    merges: list[Merge]
    label_map: dict[str, str] | None  # the job's own map, and the merges. None without merges.
    label_map_argument: str | None  # the same, quoted for a shell
    folds: int
    epochs: int  # of each fold
    warnings: list[str]


class AuditResult(AuditFindings, Places):
    """What `ical audit --json` prints."""

    backend: BackendName
    output: str | None  # the file that was written
