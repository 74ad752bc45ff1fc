"""A finished run's model, ready for raw inputs."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image

from ical_ray.data.dataset import Modality
from ical_ray.errors import JobError
from ical_ray.factories import is_own
from ical_ray.pipelines.hcp.locator import Locator
from ical_ray.pipelines.hcp.model import HypothesisClassifier
from ical_ray.pipelines.hcp.proposals.proposer import Proposer, fingerprint_of
from ical_ray.runs.folder import MODEL_CONFIG, PROPOSALS, WEIGHTS, Run
from ical_ray.runs.stored import missing_library
from ical_ray.tasks.registry import task_of


class Predictor:
    """Runs on the CPU, with neither Ray nor MLflow.

    Inputs are texts, or for an image model paths, file contents, PIL images or uint8 arrays. One input on its own
    counts as a list of one.
    """

    def __init__(self, run: Run, trust_code: bool = False) -> None:
        self._blueprint = run.model_config()
        if (is_own(self._blueprint.backbone) or self._blueprint.code) and not trust_code:
            raise JobError(
                f"The model in {run.folder} is {self._blueprint.backbone}, and loading it runs the Python in its "
                f"{MODEL_CONFIG}. If you trust that folder, pass --trust-code, or trust_code=True from Python."
            )
        with run.verified(MODEL_CONFIG):
            self._model = self._blueprint.build().eval()
        with run.verified(WEIGHTS) as content:
            self._model.load_state_dict(safetensors.torch.load(content))
        self._task, self._locate = task_of(self._blueprint), None
        if isinstance(self._model, HypothesisClassifier) and (settings := self._blueprint.hypotheses):
            if fingerprint_of(files := run.proposal_files()) != settings.files_fingerprint:
                raise JobError(f"{run.folder}/{PROPOSALS} is missing or damaged. Copy the whole run folder again.")
            with run.interpreting(PROPOSALS, is_whole=True):
                proposer = Proposer(settings.generator, settings.count, files)
            self._locate = Locator(self._model, proposer, settings.max_side, self._blueprint.decoding)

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

    def predict(self, inputs: Iterable[Any], top_k: int | None = None) -> list[dict[str, Any]]:
        """For each input, its `prediction` and the `confidence` in it. For label sets those are lists.

        HCP adds their `boxes`, and `top_k` the likeliest classes as `top_labels` and `top_confidences`.
        """
        check_top_k(top_k)
        logits, boxes = self._located(_as_list(inputs)) if self._locate else (self.logits(inputs), None)
        decisions, names = self._task.decide(logits), self.classes
        if boxes is not None:
            numbers = {name: number for number, name in enumerate(names)}
            for decision, own in zip(decisions, boxes, strict=True):
                decision["boxes"] = [own[numbers[name]].tolist() for name in decision["prediction"]]
        if top_k:
            ranks = np.argsort(-logits, axis=1, kind="stable")[:, :top_k]
            for decision, best, chances in zip(decisions, ranks, self._task.probabilities(logits), strict=True):
                decision |= {"top_labels": [names[k] for k in best], "top_confidences": chances[best].tolist()}
        return decisions

    def probabilities(self, inputs: Iterable[Any]) -> np.ndarray:
        """(N, K), in the order of `classes`, and calibrated on the run's validation rows."""
        return self._task.probabilities(self.logits(inputs))

    @torch.no_grad()
    def logits(self, inputs: Iterable[Any]) -> np.ndarray:
        """(N, K), in the order of `classes`."""
        items = _as_list(inputs)
        if self._locate:
            return self._located(items)[0]
        logits = np.empty((len(items), len(self._blueprint.classes)), dtype=np.float32)
        rows = self._model.scoring_rows
        for start in range(0, len(items), rows):
            batch = self._blueprint.inputs.encode(items[start : start + rows])
            logits[start : start + rows] = self._model(torch.from_numpy(batch)).numpy()
        return logits

    def _located(self, images: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        """HCP's logits and boxes. Its generators import their libraries when they meet the first image."""
        assert self._locate
        try:
            return self._locate(images)
        except ImportError as error:
            raise missing_library("This model", error) from error


def check_top_k(top_k: int | None) -> None:
    if top_k is not None and (not isinstance(top_k, int | np.integer) or top_k < 1):
        raise JobError(f"--top-k cannot be {top_k!r}: it should be a whole number, 1 or more.")


def _as_list(inputs: Any) -> list[Any]:
    if isinstance(inputs, str | bytes | os.PathLike | Image.Image):
        return [inputs]
    if isinstance(inputs, np.ndarray) and inputs.ndim > 1 and inputs.shape[2:] in ((), (1,), (3,), (4,)):  # one image
        return [inputs]
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):  # iterating would give the columns' names
        raise JobError("Expected a list of inputs, not a whole table. Pass one column, as in table['text'].")
    return inputs.to_pylist() if hasattr(inputs, "to_pylist") else list(inputs)
