"""The metrics that `train.metric` chooses among. To add one, write its function under `@register`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ical_ray.metrics.average_precision import average_precisions
from ical_ray.metrics.outcomes import Outcomes, ratio
from ical_ray.tasks.config import TaskName

# The outcomes, and how often each of R resamples holds each row (R, N) → each resample's score.
ScoreFunction = Callable[[Outcomes, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Metric:
    """A score from 0 to 1, of which more is better. It is NaN where it is not defined."""

    name: str  # in keys such as `val_NAME`
    label: str  # in sentences
    tasks: tuple[TaskName, ...]
    of_resamples: ScoreFunction
    is_macro: bool  # whether it is a mean over the classes that have a row, in which a rare one counts as much as any
    of_rows: Callable[[Outcomes], np.ndarray] | None  # each row's score, if it is their mean

    @property
    def option(self) -> str:
        """Its name as a value of `train.metric`."""
        return self.name.replace("_", "-")

    def __call__(self, outcomes: Outcomes) -> float | None:
        every_row_once = np.ones((1, len(outcomes)), dtype=np.int64)
        (score,) = self.of_resamples(outcomes, every_row_once)
        return None if np.isnan(score) else float(score)


METRICS: dict[str, Metric] = {}


def register(
    name: str,
    label: str,
    *tasks: TaskName,
    is_macro: bool = False,
    of_rows: Callable[[Outcomes], np.ndarray] | None = None,
) -> Callable[[ScoreFunction], Metric]:
    def add(function: ScoreFunction) -> Metric:
        METRICS[name] = Metric(name, label, tasks, function, is_macro, of_rows)
        return METRICS[name]

    return add


@register("accuracy", "accuracy", "single-label", of_rows=Outcomes.is_right)
def accuracy(outcomes: Outcomes, copies: np.ndarray) -> np.ndarray:
    return copies @ outcomes.is_right().astype(float) / copies.sum(axis=1)


@register("map", "mAP", "multi-label", is_macro=True)
def mean_average_precision(outcomes: Outcomes, copies: np.ndarray) -> np.ndarray:
    assert outcomes.scores is not None
    return _mean_over_classes(average_precisions(outcomes.scores, outcomes.labels, outcomes.map_method, copies))


@register("micro_f1", "micro-F1", "multi-label")
def micro_f1(outcomes: Outcomes, copies: np.ndarray) -> np.ndarray:
    """Like the means over classes, it leaves out a class that has no row."""
    counts = outcomes.class_counts(copies)
    predicted = np.where(counts.positives, counts.predicted, 0)
    return ratio(2 * counts.true_positives.sum(axis=1), (predicted + counts.positives).sum(axis=1))


@register("macro_f1", "macro-F1", "single-label", "multi-label", is_macro=True)
def macro_f1(outcomes: Outcomes, copies: np.ndarray) -> np.ndarray:
    return _mean_over_classes(outcomes.class_counts(copies).f1())


@register("balanced_accuracy", "balanced accuracy", "single-label", is_macro=True)
def balanced_accuracy(outcomes: Outcomes, copies: np.ndarray) -> np.ndarray:
    return _mean_over_classes(outcomes.class_counts(copies).recall())


def _mean_over_classes(scores: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(scores, axis=1), (~np.isnan(scores)).sum(axis=1))


def metrics_of_task(task: TaskName) -> dict[str, Metric]:
    """Return a task's metrics by their `option`. The first is its default."""
    return {metric.option: metric for metric in METRICS.values() if task in metric.tasks}


def metric_in(scores: Mapping[str, Any]) -> Metric:
    """Return the metric that an epoch's record, a result's metrics or a trial's summary goes by."""
    if "metric" in scores:
        return METRICS[scores["metric"].replace("-", "_")]
    # Only that one is computed on the validation rows.
    return next(metric for name, metric in METRICS.items() if f"val_{name}" in scores)


def score_in(scores: Mapping[str, Any], split: str) -> Any:
    """Return that metric's value on the `val` or `test` rows."""
    return scores[f"{split}_{metric_in(scores).name}"]


def metric_of_key(key: str) -> Metric:
    """Return the metric of a key such as `test_map`."""
    return METRICS[key.partition("_")[2]]
