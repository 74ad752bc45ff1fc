"""Holds an export against the run's own model, before the folder appears."""

from pathlib import Path

import numpy as np
import torch

from ical_ray.errors import JobError
from ical_ray.exports.folder import load_exported
from ical_ray.exports.onnx_predictor import OnnxPredictor
from ical_ray.pipelines.export_plan import ExportPlan
from ical_ray.pipelines.outputs import ModelOutputs
from ical_ray.runs.predictor import Predictor

BATCH_SIZES = (1, 3)  # beside all the probes at once
FAMILIARITY_TOLERANCE = 0.02
LEAST_EQUAL_BOXES = 0.75  # two boxes may score alike but for rounding, as all do in a plain image


class Check:
    """Runs the model once on the plan's probes, and then any number of its exports."""

    def __init__(self, predictor: Predictor, plan: ExportPlan) -> None:
        self.predictor = predictor
        self.probes = list(plan.probes)
        self.expected = predictor.outputs(self.probes)
        self.allowed = plan.tolerance * max(float(np.abs(self.expected.logits).max()), 1.0)

    def of_float32(self, folder: Path) -> float:
        """Refuse an export that answers otherwise than the model. Return the largest difference of a probability."""
        exported, outputs = self._run(folder)
        for part, found in outputs:
            self._compare(_rows_of(self.expected, part), found, "the run's own model")
        _, whole = outputs[0]
        if self.expected.boxes is not None:
            is_equal = np.all(whole.boxes == self.expected.boxes, axis=2)
            if is_equal.mean() < LEAST_EQUAL_BOXES:
                raise self._refusal(f"only {is_equal.mean():.0%} of its boxes are those of the run's own model")
        return self._largest_difference(exported, whole)

    def of_int8(self, folder: Path) -> tuple[OnnxPredictor, float]:
        """Refuse an export whose answers depend on the batch. Return it, and its largest difference of a probability.

        How far it may lie from the model is for labelled rows to say.
        """
        exported, outputs = self._run(folder)
        _, whole = outputs[0]
        for part, found in outputs:
            self._compare(_rows_of(whole, part), found, "its own in another batch")
        return exported, self._largest_difference(exported, whole)

    def _run(self, folder: Path) -> tuple[OnnxPredictor, list[tuple[slice, ModelOutputs]]]:
        """Return the folder's model, and its outputs for all the probes and then for smaller batches of them."""
        count = len(self.probes)
        parts = [slice(start, start + size) for size in (count, *BATCH_SIZES) for start in range(0, count, size)]
        try:
            exported = load_exported(folder, torch.get_num_threads())
            return exported, [(part, exported.outputs(self.probes[part])) for part in parts]
        except Exception as error:  # ONNX Runtime's errors share no other base
            first_line = str(error).replace(f"{folder}/", "").partition("\n")[0]
            raise self._refusal(f"ONNX Runtime cannot run it: {first_line[:300].rstrip('.')}") from error

    def _compare(self, expected: ModelOutputs, found: ModelOutputs, whose: str) -> None:
        difference = np.abs(found.logits - expected.logits).max()
        if not difference <= self.allowed:  # as NaN is not
            raise self._refusal(f"a logit differs from that of {whose} by {difference:.2g}")
        if expected.familiarity is not None:
            difference = np.abs(found.familiarity - expected.familiarity).max()
            if not difference <= FAMILIARITY_TOLERANCE:
                raise self._refusal(f"a familiarity differs from that of {whose} by {difference:.2g}")

    def _largest_difference(self, exported: OnnxPredictor, outputs: ModelOutputs) -> float:
        """Also see that equal outputs give equal answers, which a logit beside a threshold would blur otherwise."""
        if exported.decisions_from(outputs, top_k=2) != self.predictor.decisions_from(outputs, top_k=2):
            raise self._refusal("it decides otherwise than the run's own model")
        probabilities = self.predictor.decider.probabilities
        return float(np.abs(probabilities(outputs.logits) - probabilities(self.expected.logits)).max())

    def _refusal(self, reason: str) -> JobError:
        return JobError(
            f"{self.predictor.pipeline.config.backbone} cannot be exported: {reason}. Nothing was written. "
            "Serve the run's MLflow model."
        )


def _rows_of(outputs: ModelOutputs, part: slice) -> ModelOutputs:
    familiarity = None if outputs.familiarity is None else outputs.familiarity[part]
    return ModelOutputs(outputs.logits[part], familiarity=familiarity)
