"""One request to an MLflow model, whether torch or ONNX Runtime answers it. An exported model holds a copy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ical_ray.errors import JobError
from ical_ray.tracking.requests import RequestError, answers_frame, read_inputs, read_top_k

# From the inputs and `top_k` to the columns of the answers.
Decide = Callable[[list[Any], int | None], Mapping[str, list[Any]]]


def answer_request(frame: Any, params: Any, modality: str, text_columns: Sequence[str] | None, decide: Decide) -> Any:
    """Return a pandas frame of answers. A mistake in the request is raised as one that a server answers with 400."""
    from mlflow.exceptions import MlflowException

    try:
        top_k = read_top_k(params)
        columns = decide(read_inputs(frame, modality, text_columns), top_k)
    except (RequestError, JobError) as error:
        raise MlflowException.invalid_parameter_value(str(error)) from None
    return answers_frame(frame, columns)
