"""The JSON files of a run folder, and the JSON of the verbs that make or score one run."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict, TypeVar, cast

from ical_ray.metrics.paired import Verdict
from ical_ray.tasks.records import ClassScores, ConfusedPair, Evaluation, KnownLabels, Metrics

BackendName = Literal["local", "ray"]
Result = TypeVar("Result", bound=Mapping[str, Any])


class DataFacts(TypedDict):
    """By these, a stored job is known to have had the same data and the same starting point."""

    fingerprint: str
    vectors_fingerprint: str | None
    weights_fingerprint: str | None
    proposals_fingerprint: str | None
    code_fingerprint: str | None
    rows: dict[str, int]  # by split
    vector_coverage: NotRequired[dict[str, float] | None]


class Record(TypedDict):
    """What `run.json` and `study.json` both begin with."""

    format: int
    id: str
    started: str
    versions: dict[str, str]


class TrialInfo(TypedDict):
    """What a trial's `run.json` says of its place in the study."""

    name: str
    label: str  # for people
    # In a comparison:
    arm: NotRequired[str]
    fold: NotRequired[int]
    # In a search:
    keys: NotRequired[dict[str, Any]]  # in which it differs from the other trials
    places: NotRequired[dict[str, int]]  # in the space, of the values that lost a secret


class RunRecord(Record):
    """`run.json`."""

    data: DataFacts
    verb: NotRequired[Literal["audit"]]  # that made the folder. Without the key, that was `train`.
    warnings: NotRequired[list[str]]  # about the data
    backend: NotRequired[BackendName]  # on which it last trained. Without the key, that was Ray.
    trial: NotRequired[TrialInfo]


class CrossValidated(TypedDict):
    """The validation scores are out of fold, and the kept model was trained on the validation rows too."""

    folds: int
    gives_test_score: bool  # likewise out of fold, since there are no test rows


class Abstention(TypedDict):
    """What `abstain.precision` comes to. The validation rows set the threshold, and the scored rows only measure it."""

    precision: float  # that was asked for
    threshold: float | None  # the least `Task.row_confidence` that is accepted. None if nothing is.
    accepted_share: float  # of the scored rows
    accepted_precision: float | None  # the share of those that are right. None if there are none.
    rows_needed: int | None  # about how many more validation rows would give a threshold. None if no number would.


class RunResult(TypedDict):
    """`result.json`. A search's trials have no test rows, and so neither `confused` nor `classes`."""

    metrics: Metrics
    confused: NotRequired[list[ConfusedPair]]
    classes: NotRequired[dict[str, ClassScores]]
    unknown_label_rows: NotRequired[int]
    known_labels: NotRequired[KnownLabels]
    precision: str
    warnings: list[str]  # about how it learnt
    best_epoch: int
    epochs: int
    member_weights: NotRequired[dict[str, float]]  # of an ensemble
    cross_validation: NotRequired[CrossValidated]
    stopped_early: NotRequired[bool]  # of a trial


class RunSummary(RunResult):
    """A finished run's result, with the warnings about its data among the others."""

    vector_coverage: dict[str, float] | None
    angular_loss: bool
    rescored: NotRequired[Evaluation]  # of a run of format 1, whose stored scores have no intervals


def with_scores(result: Result, evaluation: Evaluation) -> Result:
    """Return the result with these test scores in place of its own."""
    return cast(Result, {**result, **evaluation, "metrics": {**result["metrics"], **evaluation["metrics"]}})


class Places(TypedDict):
    """Where a command's work can be found."""

    name: str
    run_dir: str
    report: str | None
    run_id: str | None  # None if MLflow failed
    tracking_uri: str


class Registered(TypedDict):
    """A model's place in MLflow's registry."""

    name: str
    version: int
    alias: str | None


class TrainResult(RunSummary, Places):
    """What `ical train --json` prints."""

    abstention: Abstention | None  # None without `abstain.precision`
    backend: BackendName
    model_uri: str | None
    registered: Registered | None  # None without `tracking.register`, or if the registry failed


class ListedRun(TypedDict):
    """A folder of a storage. What cannot be read, or is not there yet, is None."""

    name: str
    kind: str | None  # the verb that made it
    state: Literal["finished", "unfinished", "running", "damaged", "newer format"]
    started: str | None
    data: str | None
    model: str | None
    metric: str | None
    score: float | None  # on the test rows, of a run or a search's winner
    finding: str | None  # of a comparison, a search or an audit
    size_bytes: int | None
    problem: str | None
    run_dir: str


class ListResult(TypedDict):
    """What `ical list --json` prints."""

    storage: str
    runs: list[ListedRun]


class PairedScores(TypedDict):
    """A run's score and another's on the same rows. The difference and the verdict are about the first."""

    rows: int
    score: float | None
    score_interval: list[float] | None
    other_score: float | None
    other_score_interval: list[float] | None
    difference: float
    interval: list[float] | None  # None if the rows are all of one group
    verdict: Verdict
    only_right_here: int  # rows
    only_right_there: int


class ClassChange(TypedDict):
    name: str
    rows: int
    f1: float
    other_f1: float


class Against(PairedScores):
    """What `ical evaluate --against` adds."""

    run_dir: str  # the other run's
    metric: str  # as in `train.metric`
    unknown_label_rows: int  # that the other model does not know
    shared_classes: PairedScores | None  # without the labels that either model lacks
    gained: list[ClassChange]  # the largest change of F1 first
    lost: list[ClassChange]
    report: str | None


class EvaluateResult(Evaluation):
    """What `ical evaluate --json` prints."""

    abstention: Abstention | None
    seen_rows: int | None
    against: NotRequired[Against]
    cross_validation: NotRequired[CrossValidated]  # where these are the run's own scores
    warnings: list[str]
    run_dir: str


class InspectResult(TypedDict):
    """What `ical inspect --json` prints."""

    task: str
    modality: str
    rows: int
    splits: dict[str, int] | None
    folds: int
    groups: int | None
    times: dict[str, list[str]] | None  # each split's oldest and newest
    columns: dict[str, str | list[str]]
    classes: dict[str, int]
    balance: dict[str, int]
    sizes: dict[str, dict[str, int]]
    duplicates: int
    conflicts: int
    shared_with_train: dict[str, int]
    model: str
    vector_coverage: dict[str, float] | None
    warnings: list[str]
