"""A predictor's answers as the columns that `ical predict` adds and an MLflow model returns."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.pipelines.registry import pipeline_of
from ical_ray.runs.base_predictor import rounded
from ical_ray.runs.predictor import Predictor
from ical_ray.tasks.registry import task_of

_TOP_K_FIELDS = (pa.field("top_labels", pa.list_(pa.string())), pa.field("top_confidences", pa.list_(pa.float64())))


def schema_of(config: ModelConfig, has_reference: bool, abstains: bool, top_k: int | None = None) -> pa.Schema:
    """Return the columns of a model's answers."""
    fields = [*task_of(config).output_fields, *pipeline_of(config).output_fields]
    if has_reference:
        fields.append(pa.field("familiarity", pa.float64()))
    if abstains:
        fields.append(pa.field("accepted", pa.bool_()))
    if top_k:
        fields += _TOP_K_FIELDS
    return pa.schema(fields)


def schema_for(predictor: Predictor, top_k: int | None = None) -> pa.Schema:
    """Return the columns of a loaded model's answers."""
    return schema_of(predictor.pipeline.config, bool(predictor.reference), bool(predictor.rule), top_k)


def decide(predictor: Predictor, inputs: Sequence[Any], top_k: int | None = None, decoded: bool = False) -> pa.Table:
    """Return a row for each input, which may be `decoded` already. An input that is None gets empty cells."""
    predict = predictor.predict_decoded if decoded else predictor.predict
    decisions = iter(predict([item for item in inputs if item is not None], top_k))
    rows = [{} if item is None else rounded(next(decisions)) for item in inputs]
    return pa.Table.from_pylist(rows, schema_for(predictor, top_k))
