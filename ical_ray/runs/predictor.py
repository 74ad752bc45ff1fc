"""A finished run's model, ready for raw inputs."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch
from PIL import Image

from ical_ray.data.dataset import Modality
from ical_ray.data.text.joining import join_row, listed
from ical_ray.errors import JobError
from ical_ray.factories import is_own
from ical_ray.io.column_names import find_name, split_dotted
from ical_ray.models.familiarity import Familiarity
from ical_ray.pipelines.base import ModelOutputs
from ical_ray.pipelines.registry import pipeline_of
from ical_ray.runs.abstention import AcceptanceRule, acceptance_rule, why_nothing_is_accepted
from ical_ray.runs.folder import MODEL_CONFIG, PIPELINE_FILES, REFERENCE, WEIGHTS, Run
from ical_ray.runs.stored import missing_library
from ical_ray.tasks.records import Decision
from ical_ray.tasks.registry import task_of

FAMILIARITY_ROWS = 256  # at once, each with its distance to every reference row
log = logging.getLogger(__name__)


class Predictor:
    """Runs on the CPU, with neither Ray nor MLflow.

    Inputs are texts, or for an image model paths, file contents, PIL images or uint8 arrays. One input on its own
    counts as a list of one. A model with `text_columns` also takes mappings or a table with those columns, and takes
    a text as already joined.
    """

    def __init__(self, run: Run, trust_code: bool = False, rule: AcceptanceRule | None = None) -> None:
        config = run.model_config()
        if (is_own(config.backbone) or config.code) and not trust_code:
            raise JobError(
                f"The model in {run.folder} is {config.backbone}, and loading it runs the Python in its "
                f"{MODEL_CONFIG}. If you trust that folder, pass --trust-code, or trust_code=True from Python."
            )
        files = run.pipeline_files()
        with run.verified(MODEL_CONFIG):
            self.pipeline = pipeline_of(config, files)
            self._model = self.pipeline.build().eval()
        with run.verified(WEIGHTS) as content:
            self._model.load_state_dict(safetensors.torch.load(content))
        if not self.pipeline.has_its_files():
            raise JobError(f"{run.folder}/{PIPELINE_FILES} is missing or damaged. Copy the whole run folder again.")
        self._is_trained = task_of(config).is_trained
        self.task = task_of(config).without_untrained_classes()
        self.rule = rule
        self.reference: Familiarity | None = None
        if run.has_reference:
            with run.verified(REFERENCE) as content:
                self.reference = Familiarity(safetensors.torch.load(content))

    @property
    def classes(self) -> list[str]:
        return list(self.task.config.classes)

    @property
    def modality(self) -> Modality:
        return self.pipeline.config.inputs.modality

    @property
    def text_columns(self) -> list[str] | None:
        """The columns that the model joins into one text, if it was trained with `data.text_columns`."""
        columns = self.pipeline.config.text_columns
        return list(columns) if columns else None

    @property
    def class_vectors(self) -> np.ndarray:
        """(K, d), in the order of `classes`."""
        return self._model.head.class_vectors.detach().numpy()[self._is_trained]

    def predict(self, inputs: Iterable[Any], top_k: int | None = None) -> list[Decision]:
        """Return each input's `prediction` and the `confidence` in it. A multi-label model gives lists of both.

        Each also gets its `familiarity`, and with `abstain.precision` whether it is `accepted`.
        HCP adds the labels' `boxes`, and `top_k` the likeliest classes as `top_labels` and `top_confidences`.
        """
        check_top_k(top_k)
        outputs = self._run(inputs)
        decisions = self.task.decide(outputs.logits)
        names = self.classes
        if outputs.boxes is not None:
            numbers = {name: number for number, name in enumerate(names)}
            for decision, boxes in zip(decisions, outputs.boxes, strict=True):
                decision["boxes"] = [boxes[numbers[name]].tolist() for name in decision["prediction"]]
        if self.reference:
            for decision, familiarity in zip(decisions, _familiarity_of(self.reference, outputs), strict=True):
                decision["familiarity"] = familiarity
        if self.rule:
            is_accepted = self.rule.accepts(self.task.row_confidence(outputs.logits))
            for decision, accepted in zip(decisions, is_accepted.tolist(), strict=True):
                decision["accepted"] = accepted
        if top_k:
            likeliest = np.argsort(-outputs.logits, axis=1, kind="stable")[:, :top_k]
            probabilities = self.task.probabilities(outputs.logits)
            for row, decision in enumerate(decisions):
                decision["top_labels"] = [names[number] for number in likeliest[row]]
                decision["top_confidences"] = probabilities[row, likeliest[row]].tolist()
        return decisions

    def probabilities(self, inputs: Iterable[Any]) -> np.ndarray:
        """Return (N, K) probabilities in the order of `classes`, calibrated on the run's validation rows."""
        return self.task.probabilities(self.logits(inputs))

    def logits(self, inputs: Iterable[Any]) -> np.ndarray:
        """Return (N, K) raw scores in the order of `classes`."""
        return self._run(inputs).logits

    def _run(self, inputs: Iterable[Any]) -> ModelOutputs:
        columns = self.text_columns
        items = _joined_texts(inputs, columns) if columns else _as_list(inputs)
        try:
            outputs = self.pipeline.predict(self._model, items)
        except ImportError as error:  # some libraries are imported when the first input needs them
            raise missing_library("This model", error) from error
        boxes = None if outputs.boxes is None else outputs.boxes[:, self._is_trained]
        return replace(outputs, logits=outputs.logits[:, self._is_trained], boxes=boxes)


def open_predictor(run: Run, trust_code: bool, precision: float | None) -> Predictor:
    """Return a run's model, which abstains for this precision, or else for the run's own if it has one."""
    rule = acceptance_rule(run, precision)
    predictor = Predictor(run, trust_code, rule)
    if rule and rule.threshold is None:
        log.warning("%s", why_nothing_is_accepted(rule.precision, rule.rows_needed))
    return predictor


def _familiarity_of(familiarity: Familiarity, outputs: ModelOutputs) -> list[float]:
    embeddings = torch.from_numpy(outputs.embeddings).split(FAMILIARITY_ROWS)
    logits = torch.from_numpy(outputs.logits).split(FAMILIARITY_ROWS)
    return torch.cat(list(map(familiarity, embeddings, logits))).tolist()


def check_top_k(top_k: int | None) -> None:
    if top_k is not None and (not isinstance(top_k, int | np.integer) or top_k < 1):
        raise JobError(f"--top-k cannot be {top_k!r}: it should be a whole number, 1 or more.")


def _joined_texts(inputs: Any, columns: list[str]) -> list[Any]:
    """Return a text for each input, which is a row with these columns or a text already."""
    if isinstance(inputs, Mapping):
        items = [inputs]
    elif isinstance(inputs, pa.Table | pa.RecordBatch):
        items = inputs.to_pylist()
    elif hasattr(inputs, "iloc") and inputs.ndim == 2:  # pandas, which this package does not import
        items = inputs.to_dict("records")
    elif hasattr(inputs, "iloc") and _is_a_row(inputs.index, columns):
        items = [inputs.to_dict()]
    elif hasattr(inputs, "columns"):
        raise JobError(f"Expected a list of rows with {listed(columns)}, or a table of pandas or Arrow.")
    else:
        items = _as_list(inputs)
    return [join_row(columns, item) if isinstance(item, Mapping) else item for item in items]


def _is_a_row(index: Iterable[Any], columns: list[str]) -> bool:
    """Return whether a Series is one row of a table, whose cells would otherwise be taken for a text each."""
    names = [name for name in index if isinstance(name, str)]
    return any(find_name(column, names) or split_dotted(column, names) for column in columns)


def _as_list(inputs: Any) -> list[Any]:
    is_one_array = isinstance(inputs, np.ndarray) and inputs.ndim > 1 and inputs.shape[2:] in ((), (1,), (3,), (4,))
    if is_one_array or isinstance(inputs, str | bytes | os.PathLike | Image.Image):
        return [inputs]
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):  # iterating would give the columns' names
        raise JobError("Expected a list of inputs, not a whole table. Pass one column, as in table['text'].")
    return inputs.to_pylist() if hasattr(inputs, "to_pylist") else list(inputs)
