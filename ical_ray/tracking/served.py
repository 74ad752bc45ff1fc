"""What MLflow loads and serves. A copy of this package lies in each logged model, and needs no Ray."""

from typing import Any

from ical_ray.config.keys import absolute
from ical_ray.io.paths import locate
from ical_ray.runs.decisions import decide
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.tasks.deciders import AcceptanceRule
from ical_ray.tracking.answering import answer_request

RULE = "abstention.json"  # a served model has no validation rows from which to derive it


class Served:
    """A run's model behind MLflow's `pyfunc` interface."""

    def __init__(self, run: Run) -> None:
        rule = AcceptanceRule(**run.json(RULE)) if run.has(RULE) else None
        # Loading any MLflow model runs the code that comes with it.
        self.predictor = Predictor(run, trust_code=True, rule=rule)

    def predict(self, frame: Any, params: Any = None) -> Any:
        """Return a pandas frame of decisions, for one with the columns of the model's signature."""
        return answer_request(frame, params, self.predictor.modality, self.predictor.text_columns, self._decide)

    def _decide(self, inputs: list[Any], top_k: int | None) -> dict[str, list[Any]]:
        return decide(self.predictor, inputs, top_k).to_pydict()


def _load_pyfunc(folder: str) -> Served:
    """Return the model in a folder. MLflow calls this function by its name."""
    return Served(Run(locate(absolute(folder))))
