"""What MLflow loads and serves. A copy of this package lies in each logged model, and needs no Ray."""

from typing import Any

from ical_ray.config.keys import absolute
from ical_ray.errors import JobError
from ical_ray.io.paths import locate
from ical_ray.runs.decisions import decide
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor


class Served:
    def __init__(self, run: Run) -> None:
        # Loading any MLflow model runs the code that comes with it.
        self.predictor = Predictor(run, trust_code=True)

    def predict(self, frame: Any, params: Any = None) -> Any:
        """A pandas frame with the column `text`, or `image` of files' contents → one with our columns."""
        from mlflow.exceptions import MlflowException

        column = frame[self.predictor.modality]
        inputs = [None if absent else cell for cell, absent in zip(column, column.isna(), strict=True)]
        try:
            if self.predictor.modality == "text":
                inputs = [cell or "" for cell in inputs]
            elif not all(isinstance(cell, bytes) for cell in inputs):  # a text would be taken for a path
                raise JobError("Each image should be a file's content.")
            decisions = decide(self.predictor, inputs)
        except JobError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return type(frame)(decisions.to_pydict(), index=frame.index)


def _load_pyfunc(folder: str) -> Served:
    return Served(Run(locate(absolute(folder))))
