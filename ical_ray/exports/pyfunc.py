"""An exported model behind MLflow's `pyfunc` interface. The folder holds a copy of this file."""

from typing import Any

from ical_ray.exports.onnx_predictor import OnnxPredictor
from ical_ray.runs.base_predictor import rounded
from ical_ray.tracking.answering import answer_request

TOP_K_COLUMNS = ("top_labels", "top_confidences")


class ExportedPyfunc:
    def __init__(self, predictor: OnnxPredictor) -> None:
        self.predictor = predictor

    def predict(self, frame: Any, params: Any = None) -> Any:
        """Return a pandas frame of decisions, for one with the columns of the model's signature."""
        return answer_request(frame, params, self.predictor.modality, self.predictor.text_columns, self._decide)

    def _decide(self, inputs: list[Any], top_k: int | None) -> dict[str, list[Any]]:
        rows = [rounded(decision) for decision in self.predictor.predict(inputs, top_k)]
        names = [*self.predictor.columns, *TOP_K_COLUMNS] if top_k else self.predictor.columns
        return {name: [row[name] for row in rows] for name in names}
