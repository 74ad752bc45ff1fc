"""A predictor's answers as the columns that `ical predict` adds and an MLflow model returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.runs.predictor import Predictor

DIGITS = 6  # float32 scores hold no more, and the last of them would vary with the batch


def schema_of(model_config: ModelConfig, top_k: int | None = None) -> pa.Schema:
    names, chances = pa.list_(pa.string()), pa.list_(pa.float64())
    columns = {"prediction": pa.string(), "confidence": pa.float64()}
    if model_config.label_sets:
        columns = {"prediction": names, "confidence": chances}
    if model_config.hypotheses:
        columns["boxes"] = pa.list_(pa.list_(pa.int64()))
    return pa.schema(columns | ({"top_labels": names, "top_confidences": chances} if top_k else {}))


def decide(predictor: Predictor, inputs: Sequence[Any], schema: pa.Schema, top_k: int | None = None) -> pa.Table:
    """An input that is None gets empty cells."""
    decisions = iter(predictor.predict([item for item in inputs if item is not None], top_k))
    return pa.Table.from_pylist([{} if item is None else _rounded(next(decisions)) for item in inputs], schema)


def _rounded(decision: dict[str, Any]) -> dict[str, Any]:
    return {key: np.round(own, DIGITS).tolist() if "confidence" in key else own for key, own in decision.items()}
