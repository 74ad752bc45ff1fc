"""The metrics that rank epochs, trials and arms. To add one, write its function under `@register`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ical_ray.metrics.average_precision import average_precisions

if TYPE_CHECKING:
    from ical_ray.tasks.multi_label import MultiLabel
    from ical_ray.tasks.single_label import SingleLabel

# The task, logits (N, K), labels, and how often each of R resamples holds each row (R, N) → each resample's score.
ScoreFunction = Callable[[Any, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
# The task, logits and labels → each row's score (N,).
RowScoreFunction = Callable[[Any, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Metric:
    """A score from 0 to 1, of which more is better. It is NaN where it is not defined."""

    name: str  # in keys such as `val_NAME`
    label: str  # in sentences
    of_resamples: ScoreFunction
    of_rows: RowScoreFunction | None  # for a mean over rows, whose bootstrap variance is known without drawing

    def __call__(self, task: Any, logits: np.ndarray, labels: np.ndarray) -> float | None:
        every_row_once = np.ones((1, len(labels)), dtype=np.int64)
        (score,) = self.of_resamples(task, logits, labels, every_row_once)
        return None if np.isnan(score) else float(score)


METRICS: dict[str, Metric] = {}


def register(name: str, label: str, of_rows: RowScoreFunction | None = None) -> Callable[[ScoreFunction], Metric]:
    def add(function: ScoreFunction) -> Metric:
        METRICS[name] = Metric(name, label, function, of_rows)
        return METRICS[name]

    return add


def _is_correct(task: "SingleLabel", logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return (task.predicted(logits) == labels).astype(float)


@register("accuracy", "accuracy", of_rows=_is_correct)
def accuracy(task: "SingleLabel", logits: np.ndarray, labels: np.ndarray, copies: np.ndarray) -> np.ndarray:
    return copies @ _is_correct(task, logits, labels) / copies.sum(axis=1)


@register("map", "mAP")
def mean_average_precision(
    task: "MultiLabel", logits: np.ndarray, labels: np.ndarray, copies: np.ndarray
) -> np.ndarray:
    """The mean is over the classes that have a positive row."""
    precisions = average_precisions(logits, labels, task.settings.map_method, copies)
    with np.errstate(invalid="ignore"):
        return np.nansum(precisions, axis=1) / (~np.isnan(precisions)).sum(axis=1)


def metric_in(scores: Mapping[str, Any]) -> Metric:
    """Return the metric that an epoch's record, a result's metrics or a trial's summary goes by."""
    # Only that one is computed on the validation rows, where the test rows may have several.
    return next(metric for split in ("val", "test") for name, metric in METRICS.items() if f"{split}_{name}" in scores)


def score_in(scores: Mapping[str, Any], split: str) -> Any:
    """Return that metric's value on the `val` or `test` rows."""
    return scores[f"{split}_{metric_in(scores).name}"]


def metric_of_key(key: str) -> Metric:
    """Return the metric of a key such as `test_map`."""
    return METRICS[key.partition("_")[2]]
