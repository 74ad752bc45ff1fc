"""What MLflow loads and serves. A copy of this package lies in each logged model, and needs no Ray."""

from typing import Any

from ical_ray.config.keys import absolute
from ical_ray.errors import JobError
from ical_ray.io.paths import locate
from ical_ray.runs.abstention import AcceptanceRule
from ical_ray.runs.decisions import decide
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor

RULE = "abstention.json"  # a served model has no validation rows from which to derive it


def _read_texts(cells: list[Any]) -> list[Any]:
    return [cell or "" for cell in cells]


def _read_images(cells: list[Any]) -> list[Any]:
    if not all(isinstance(cell, bytes) for cell in cells):  # a text would be taken for a path
        raise JobError("Each image should be a file's content.")
    return cells


# By the input column's name: its cells, with None for a missing one → the model's inputs.
_READERS = {"text": _read_texts, "image": _read_images}


class Served:
    """A run's model behind MLflow's `pyfunc` interface."""

    def __init__(self, run: Run) -> None:
        rule = AcceptanceRule(**run.json(RULE)) if run.has(RULE) else None
        # Loading any MLflow model runs the code that comes with it.
        self.predictor = Predictor(run, trust_code=True, rule=rule)

    def predict(self, frame: Any, params: Any = None) -> Any:
        """Return a pandas frame of decisions, for one with the columns of the model's signature."""
        from mlflow.exceptions import MlflowException

        try:
            decisions = decide(self.predictor, self._inputs_in(frame))
        except JobError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        answers = type(frame)(decisions.to_pydict(), index=frame.index)
        # pandas takes an empty column for floats, which would not select rows.
        return answers.astype({"accepted": bool}) if self.predictor.rule else answers

    def _inputs_in(self, frame: Any) -> list[Any]:
        """Return an input for each row: from `text`, from `image` of files' contents, or from the joined columns."""
        if self.predictor.text_columns:
            return frame.to_dict("records")
        name = self.predictor.modality
        column = frame[name]
        cells = [None if is_missing else cell for cell, is_missing in zip(column, column.isna(), strict=True)]
        return _READERS[name](cells)


def _load_pyfunc(folder: str) -> Served:
    """Return the model in a folder. MLflow calls this function by its name."""
    return Served(Run(locate(absolute(folder))))
