"""The signature of an MLflow model whose requests `requests.py` reads."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ical_ray.pipelines.model_config import ModelConfig
from ical_ray.tracking.requests import TOP_K

if TYPE_CHECKING:
    from mlflow.models import ModelSignature


def model_signature(config: ModelConfig, answers: pa.Schema) -> "ModelSignature":
    """Return a model's input columns, its parameter `top_k`, and the columns of `answers`.

    `answers` should lack those that `top_k` adds, since `spark_udf` expects each column of a signature in every answer.
    """
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, Array, ColSpec, DataType, ParamSchema, ParamSpec, Schema

    scalar_types = {
        pa.string(): DataType.string,
        pa.float64(): DataType.double,
        pa.int64(): DataType.long,
        pa.bool_(): DataType.boolean,
    }

    def mlflow_type(arrow_type: pa.DataType) -> Any:
        if arrow_type in scalar_types:
            return scalar_types[arrow_type]
        return Array(mlflow_type(arrow_type.value_type))

    if config.text_columns:
        # As strings, MLflow would refuse a column of only empty cells, which pandas holds as floats. It would also
        # take CSV bodies, in which it reads the word NA as an empty cell.
        inputs = [ColSpec(AnyType(), name) for name in config.text_columns]
    else:
        modality = config.inputs.modality
        inputs = [ColSpec(DataType.string if modality == "text" else DataType.binary, modality)]
    outputs = [ColSpec(mlflow_type(column.type), column.name) for column in answers]
    params = ParamSchema([ParamSpec(TOP_K, DataType.long, default=None)])
    return ModelSignature(Schema([*inputs]), Schema([*outputs]), params)
