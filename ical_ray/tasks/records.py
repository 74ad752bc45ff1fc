"""What a task says about scored rows, as it is stored and printed in JSON. docs/commands.md describes each field."""

from typing import NotRequired, TypedDict


class Metrics(TypedDict, total=False):
    """The run's metric appears as `val_NAME`, and each of the task's as `test_NAME`, which is None without a label.

    Beside each test score stand `test_NAME_interval`, and `majority_NAME` for always naming the `majority_class`.
    """

    metric: str  # as in `train.metric`
    test_rows: int
    test_groups: int  # how many independent groups those rows form
    val_rows: int
    majority_class: str
    classes_left_out: list[str]
    min_angle_degrees: float
    test_macro_f1: float | None
    # Single-label:
    test_accuracy: float
    val_accuracy: float
    # Multi-label:
    test_map: float | None
    val_map: float | None
    map_method: str
    test_map_11_point: float | None
    test_map_all_points: float | None
    test_micro_f1: float | None


class ConfusedPair(TypedDict):
    classes: list[str]
    errors: int
    angle_degrees: float | None  # None if the model lacks one of them


class ClassScores(TypedDict):
    rows: int
    precision: float | None
    recall: float | None
    f1: NotRequired[float | None]  # a result of format 1 has none
    # Multi-label:
    ap: NotRequired[float | None]
    ap_11_point: NotRequired[float | None]
    ap_all_points: NotRequired[float | None]
    threshold: NotRequired[float | None]


class KnownLabels(TypedDict):
    """The score without the labels that the model does not know."""

    rows: int
    score: float | None
    interval: list[float] | None


class Evaluation(TypedDict):
    """What `train` and `evaluate` say about the test rows."""

    metrics: Metrics
    confused: list[ConfusedPair]
    classes: dict[str, ClassScores]
    unknown_label_rows: int  # which count as errors
    known_labels: NotRequired[KnownLabels]  # if there are such rows


class Decision(TypedDict):
    """The answer for one input. A multi-label model gives a list of labels, with a confidence for each."""

    prediction: str | list[str]
    confidence: float | list[float]
    boxes: NotRequired[list[list[int]]]
    familiarity: NotRequired[float]
    accepted: NotRequired[bool]
    top_labels: NotRequired[list[str]]
    top_confidences: NotRequired[list[float]]


class EpochRecord(TypedDict):
    """An entry of `history.json`. It also has the validation score, as `val_NAME`."""

    epoch: int
    loss: float
    rows_per_second: float
    stage: NotRequired[str]
    val_rows: int
    min_angle_degrees: float
    closest_pairs: list[list[float]]  # two class numbers and their angle
