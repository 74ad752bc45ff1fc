"""A finished run's model, ready for raw inputs."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.torch
import torch

from ical_ray.data.dataset import Modality
from ical_ray.errors import JobError
from ical_ray.factories import is_own
from ical_ray.io.frames import as_frame, is_in_memory, is_one_column
from ical_ray.models.familiarity import Familiarity
from ical_ray.pipelines.export_plan import Answers, ExportPlan
from ical_ray.pipelines.outputs import ModelOutputs
from ical_ray.pipelines.registry import pipeline_of
from ical_ray.runs.abstention import acceptance_rule, why_nothing_is_accepted
from ical_ray.runs.base_predictor import BasePredictor
from ical_ray.runs.folder import MODEL_CONFIG, PIPELINE_FILES, REFERENCE, WEIGHTS, Run
from ical_ray.runs.stored import missing_library
from ical_ray.tasks.deciders import AcceptanceRule
from ical_ray.tasks.records import Decision
from ical_ray.tasks.registry import task_of
from ical_ray.training.devices import move_model

FAMILIARITY_ROWS = 256  # at once, each with its distance to every reference row
log = logging.getLogger(__name__)


class Predictor(BasePredictor):
    """Runs with neither Ray nor MLflow, and on the CPU until it is told to `run_on` a GPU."""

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
        self.decider = self.task.decider
        self.rule = rule
        self._decoding_threads = 1
        self.text_columns = list(config.text_columns) if config.text_columns else None
        self.reference: Familiarity | None = None
        if run.has_reference:
            with run.verified(REFERENCE) as content:
                self.reference = Familiarity(safetensors.torch.load(content))

    @property
    def modality(self) -> Modality:
        return self.pipeline.config.inputs.modality

    @property
    def class_vectors(self) -> np.ndarray:
        """(K, d), in the order of `classes`."""
        return self._model.head.class_vectors.detach().cpu().numpy()[self._is_trained]

    def run_on(self, device: torch.device, batch_size: int | None = None, decoding_threads: int = 1) -> None:
        """Move the network. Decisions and `familiarity` are still made on the CPU."""
        move_model(self._model, device)
        self._model.set_scoring_rows(batch_size)
        self._decoding_threads = decoding_threads

    def outputs(self, inputs: Iterable[Any]) -> ModelOutputs:
        """Also take a table of any library that has Arrow's stream protocol, if the model has `text_columns`."""
        is_table = is_in_memory(inputs) and not is_one_column(inputs)
        is_pandas = hasattr(inputs, "iloc")  # whose columns may mix texts and numbers, which Arrow refuses
        if self.text_columns and is_table and not is_pandas:
            inputs = as_frame(inputs, "The input", "input").rows
        return super().outputs(inputs)

    def export_plan(self) -> ExportPlan:
        """Return the model as `ical export` takes it, or refuse one that cannot be exported."""
        return self.pipeline.export_plan(self._model, Answers(self._is_trained, self.reference))

    def predict_decoded(self, decoded: Sequence[Any], top_k: int | None = None) -> list[Decision]:
        """Return what `predict` does, for inputs that `pipeline.decode` has met in another process."""
        outputs = self.pipeline.predict_decoded(self._model, iter(decoded), len(decoded))
        return self.decisions_from(self._of_trained_classes(outputs), top_k)

    def _run(self, items: list[Any]) -> ModelOutputs:
        try:
            outputs = self.pipeline.predict(self._model, items, self._decoding_threads)
        except ImportError as error:  # some libraries are imported when the first input needs them
            raise missing_library("This model", error) from error
        return self._of_trained_classes(outputs)

    def _of_trained_classes(self, outputs: ModelOutputs) -> ModelOutputs:
        """Return the outputs without the other classes, and with each input's familiarity."""
        boxes = None if outputs.boxes is None else outputs.boxes[:, self._is_trained]
        outputs = replace(outputs, logits=outputs.logits[:, self._is_trained], boxes=boxes)
        return replace(outputs, familiarity=_familiarity_of(self.reference, outputs)) if self.reference else outputs


def open_predictor(run: Run, trust_code: bool, precision: float | None) -> Predictor:
    """Return a run's model, which abstains for this precision, or else for the run's own if it has one."""
    rule = acceptance_rule(run, precision)
    predictor = Predictor(run, trust_code, rule)
    if rule and rule.threshold is None:
        log.warning("%s", why_nothing_is_accepted(rule.precision, rule.rows_needed))
    return predictor


def _familiarity_of(familiarity: Familiarity, outputs: ModelOutputs) -> np.ndarray:
    embeddings = torch.from_numpy(outputs.embeddings).split(FAMILIARITY_ROWS)
    logits = torch.from_numpy(outputs.logits).split(FAMILIARITY_ROWS)
    return torch.cat(list(map(familiarity, embeddings, logits))).numpy()
