"""The JSON files of a study's folder, and the JSON of `compare` and `tune`. docs/commands.md describes each field."""

from typing import Any, Literal, NotRequired, TypedDict

from ical_ray.config.keys import Keys
from ical_ray.metrics.paired import Verdict
from ical_ray.runs.records import Abstention, DataFacts, Places, Record, Registered, RunSummary

FINDINGS = "findings.json"
Verb = Literal["compare", "tune"]
TrialStatus = Literal["unfinished", "finished", "stopped", "failed"]


class StudyFacts(TypedDict):
    """What must stay the same when a study resumes."""

    data: list[DataFacts]  # of each arm, or of each point that a search checks before it starts
    shared: Keys  # the keys that all those jobs have in common, with their defaults
    space: NotRequired[dict[str, Any]]  # a search's `Space`


class StudyRecord(Record, StudyFacts):
    """`study.json`."""

    verb: Verb
    keys: Keys  # as they were given
    warnings: NotRequired[list[str]]  # about the data


class Failure(TypedDict):
    """A trial's `failure.json`."""

    error: str
    diverged: bool


class TimeRecord(TypedDict):
    """`time.json`, of a search with `tune.minutes`."""

    seconds: float  # that its commands have spent
    epoch_seconds: dict[str, float]  # by the trial's name
    seconds_to_resume: dict[str, float]  # of the trials that were stopped when the time was up


class ChangedPair(TypedDict):
    """Two classes that an arm confuses more or less often than the baseline does."""

    classes: list[str]
    errors: float  # in one pass over all test rows, as a mean over the seeds
    baseline_errors: float
    angle_degrees: float
    baseline_angle_degrees: float


class ClassFigures(TypedDict, total=False):
    """What an arm has for each class, where its task gives it."""

    class_ap: dict[str, float | None] | None


class ArmSummary(ClassFigures):
    """An arm of a comparison. One that failed has no figures, and a baseline has no difference."""

    name: str
    data: str
    model: str
    metric: str  # `test_NAME`
    status: Literal["finished", "failed"]
    baseline: str | None  # None for the baseline itself
    mean: float | None
    difference: float | None
    interval: list[float] | None
    verdict: Verdict | None
    min_angle_degrees: float | None
    published: float | None
    folds: int
    seeds: int
    trials: list[str]
    scores: list[float]
    pairs: list[ChangedPair]
    warnings: list[str]
    error: str | None


class TrialSummary(TypedDict):
    """A trial of a search. It also has its validation score as `val_NAME`, which is None unless it finished."""

    name: str
    label: str
    keys: Keys
    status: TrialStatus
    min_angle_degrees: float | None
    epochs: int
    error: str | None


class BaselineSummary(TypedDict):
    """A job that a search's winner is held against.

    It also has `val_NAME`, `test_NAME` and `test_NAME_interval`, which are None if it failed.
    """

    label: str
    trial: str | None  # None if no trial has this job
    kept: bool  # whether it is the winner
    challenger: str | None  # the winner's trial, or if this job is the winner, the best other trial
    difference: float | None  # the challenger's validation score minus this job's
    interval: list[float] | None
    verdict: Verdict | None


class Skipped(TypedDict):
    """A candidate that a search has not tried."""

    label: str
    reason: str


class Findings(TypedDict):
    """What every `findings.json` holds."""

    finding: str  # in a sentence or two
    metric: str  # the key of the score, such as `test_map`
    complete: bool  # False if repeating the command would run more trials


class ComparisonFindings(Findings):
    arms: list[ArmSummary]


class SearchFindings(Findings):
    best: Keys
    best_trial: str
    trials: list[TrialSummary]
    compare_command: str | None
    # Findings of format 1 lack these.
    control: BaselineSummary | None
    unchanged_job: BaselineSummary | None  # None if that is the control
    skipped: list[Skipped]


class CompareResult(ComparisonFindings, Places):
    """What `ical compare --json` prints."""

    warnings: list[str]


class TuneResult(RunSummary, SearchFindings, Places):
    """What `ical tune --json` prints. The scores are the winner's."""

    abstention: Abstention | None
    model_uri: str | None
    registered: Registered | None
