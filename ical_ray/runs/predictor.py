"""A finished run's model, ready for raw inputs."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image

from ical_ray.data.corpus import Modality
from ical_ray.errors import JobError
from ical_ray.runs.folder import BLUEPRINT, WEIGHTS, Run
from ical_ray.tasks import single_label
from ical_ray.tasks.blueprint import Blueprint


class Predictor:
    """Runs on the CPU, with neither Ray nor MLflow.

    Inputs are texts, or for an image model paths, file contents, PIL images or uint8 arrays. One input on its own
    counts as a list of one.
    """

    def __init__(self, run: Run) -> None:
        document = run.versioned(BLUEPRINT)
        with run.reading(BLUEPRINT):
            self._blueprint = Blueprint.model_validate(document)
            self._model = self._blueprint.build().eval()
        with run.reading(WEIGHTS) as content:
            self._model.load_state_dict(safetensors.torch.load(content))

    @property
    def classes(self) -> list[str]:
        return list(self._blueprint.classes)

    @property
    def modality(self) -> Modality:
        return self._blueprint.inputs.modality

    @property
    def class_vectors(self) -> np.ndarray:
        """(K, d), in the order of `classes`."""
        return self._model.head.class_vectors.detach().numpy().copy()

    def predict(self, inputs: Iterable[Any]) -> list[dict[str, Any]]:
        """For each input, its `prediction` and the `confidence` in it."""
        return single_label.decide(self.logits(inputs), self._blueprint.classes)

    def probabilities(self, inputs: Iterable[Any]) -> np.ndarray:
        """(N, K), in the order of `classes`."""
        return single_label.probabilities(self.logits(inputs))

    @torch.no_grad()
    def logits(self, inputs: Iterable[Any]) -> np.ndarray:
        """(N, K), in the order of `classes`."""
        items = _as_list(inputs)
        logits = np.empty((len(items), len(self._blueprint.classes)), dtype=np.float32)
        rows = self._model.backbone.scoring_rows
        for start in range(0, len(items), rows):
            batch = self._blueprint.inputs.encode(items[start : start + rows])
            logits[start : start + rows] = self._model(torch.from_numpy(batch)).numpy()
        return logits


def _as_list(inputs: Any) -> list[Any]:
    if isinstance(inputs, str | bytes | os.PathLike | Image.Image):
        return [inputs]
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):  # iterating would give the columns' names
        raise JobError("Expected a list of inputs, not a whole table. Pass one column, as in table['text'].")
    return inputs.to_pylist() if hasattr(inputs, "to_pylist") else list(inputs)
