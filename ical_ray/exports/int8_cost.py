"""What int8 costs a model, on labelled rows that it was not trained on."""

from dataclasses import dataclass

import numpy as np

from ical_ray.config.defaults import data_section
from ical_ray.config.keys import Keys
from ical_ray.exports.records import Int8Cost
from ical_ray.metrics.paired import verdict
from ical_ray.metrics.resampling import Groups
from ical_ray.runs.base_predictor import BasePredictor
from ical_ray.runs.evaluation_data import EvaluationData, read_given_data, unchanged_dataset, unseen_rows
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.runs.scored_rows import score_rows
from ical_ray.tasks.uncertainty import paired_difference

_UNMEASURED = "The cost of int8 is not measured, since {reason}. Export again with data.path set to new labelled rows"


@dataclass(frozen=True)
class HeldOut:
    """Labelled rows, or without `data` only a warning of why there are none."""

    data: EvaluationData | None
    rows: np.ndarray
    warnings: list[str]


def find_held_out(run: Run, predictor: Predictor, keys: Keys) -> HeldOut:
    """Return the rows of the data that the keys name, or else the run's own test rows if they are at hand."""
    if keys:
        data = read_given_data(keys, run.keys(), predictor, predictor.classes)
        data.check_suits(predictor)
        rows, _, warnings = unseen_rows(run, data)
        return HeldOut(data, rows, warnings)
    cross_validation = run.result().get("cross_validation")
    if cross_validation and cross_validation["gives_test_score"]:
        return _no_rows("this model was trained on all of its rows")
    dataset = unchanged_dataset(run)
    if dataset is None:
        return _no_rows("the run's data has changed or is no longer at hand")
    data = EvaluationData(dataset, data_section(run.keys()), "the run's data", [])
    return HeldOut(data, np.sort(run.rows("test")), [])


def measure_int8(predictor: Predictor, exported: BasePredictor, data: EvaluationData, rows: np.ndarray) -> Int8Cost:
    """Score both on these rows."""
    own = score_rows(predictor, data, rows)
    quantised = score_rows(predictor, data, rows, network=exported)
    metric = own.task.metric
    difference = paired_difference(metric, quantised.outcomes, own.outcomes, Groups(own.group_ids))
    interval = difference.interval()
    is_changed = quantised.outcomes.predicted != own.outcomes.predicted
    return Int8Cost(
        rows=len(rows),
        metric=metric.option,
        score=metric(quantised.outcomes),
        float32_score=metric(own.outcomes),
        difference=difference.mean,
        interval=[max(interval[0], -1.0), min(interval[1], 1.0)] if interval else None,
        verdict=verdict(interval),
        changed_rows=int(is_changed.reshape(len(rows), -1).any(axis=1).sum()),
        abstention=quantised.abstention(predictor.rule),
        float32_abstention=own.abstention(predictor.rule),
    )


def _no_rows(reason: str) -> HeldOut:
    return HeldOut(None, np.empty(0, dtype=np.int64), [_UNMEASURED.format(reason=reason)])
