"""What a task says about scored rows, as it is stored and printed in JSON. docs/commands.md describes each field."""

from typing import NotRequired, TypedDict


class Metrics(TypedDict, total=False):
    """A metric of `METRICS` appears as `val_NAME` and `test_NAME`. A score is None if no row has a label."""

    test_accuracy: float
    val_accuracy: float
    test_rows: int
    val_rows: int
    min_angle_degrees: float
    # Multi-label:
    test_map: float | None
    val_map: float | None
    map_method: str
    test_map_11_point: float | None
    test_map_all_points: float | None
    test_micro_f1: float | None
    test_macro_f1: float | None
    classes_left_out: list[str]


class ConfusedPair(TypedDict):
    classes: list[str]
    errors: int
    angle_degrees: float


class ClassScores(TypedDict):
    rows: int
    precision: float | None
    recall: float | None
    # Multi-label:
    ap: NotRequired[float | None]
    ap_11_point: NotRequired[float | None]
    ap_all_points: NotRequired[float | None]
    threshold: NotRequired[float | None]


class Evaluation(TypedDict):
    """What `train` and `evaluate` say about the test rows."""

    metrics: Metrics
    confused: list[ConfusedPair]
    classes: dict[str, ClassScores]


class Decision(TypedDict):
    """The answer for one input. A multi-label model gives a list of labels, with a confidence for each."""

    prediction: str | list[str]
    confidence: float | list[float]
    boxes: NotRequired[list[list[int]]]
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
