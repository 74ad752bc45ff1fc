"""From inputs to answers, around a network that a subclass runs. An exported model holds a copy."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from ical_ray.errors import JobError
from ical_ray.pipelines.outputs import ModelOutputs
from ical_ray.runs.given_inputs import list_inputs
from ical_ray.tasks.deciders import AcceptanceRule, Decider
from ical_ray.tasks.records import Decision

DIGITS = 6  # float32 scores hold no more, and the last of them would vary with the batch


class BasePredictor(ABC):
    """Inputs are texts, or for an image model paths, file contents, PIL images or uint8 arrays.

    One input on its own counts as a list of one. A model with `text_columns` also takes mappings or a table with those
    columns, and takes a text as already joined.
    """

    decider: Decider
    rule: AcceptanceRule | None
    text_columns: list[str] | None  # that are joined into one text, if the job had `data.text_columns`

    @property
    def classes(self) -> list[str]:
        return list(self.decider.classes)

    def predict(self, inputs: Iterable[Any], top_k: int | None = None) -> list[Decision]:
        """Return each input's `prediction` and the `confidence` in it. A multi-label model gives lists of both.

        Each also gets its `familiarity`, and with `abstain.precision` whether it is `accepted`.
        HCP adds the labels' `boxes`, and `top_k` the likeliest classes as `top_labels` and `top_confidences`.
        """
        check_top_k(top_k)
        return self.decisions_from(self.outputs(inputs), top_k)

    def probabilities(self, inputs: Iterable[Any]) -> np.ndarray:
        """Return (N, K) probabilities in the order of `classes`, calibrated on the run's validation rows."""
        return self.decider.probabilities(self.logits(inputs))

    def logits(self, inputs: Iterable[Any]) -> np.ndarray:
        """Return (N, K) raw scores in the order of `classes`."""
        return self.outputs(inputs).logits

    def outputs(self, inputs: Iterable[Any]) -> ModelOutputs:
        """Return all that the network says of the inputs, in the order of `classes`."""
        return self._run(list_inputs(inputs, self.text_columns))

    def decisions_from(self, outputs: ModelOutputs, top_k: int | None = None) -> list[Decision]:
        """Return what `predict` does, for inputs on which the network has been run."""
        decisions = self.decider.decide(outputs.logits)
        names = self.classes
        if outputs.boxes is not None:
            numbers = {name: number for number, name in enumerate(names)}
            for decision, boxes in zip(decisions, outputs.boxes, strict=True):
                decision["boxes"] = [boxes[numbers[name]].tolist() for name in decision["prediction"]]
        if outputs.familiarity is not None:
            for decision, familiarity in zip(decisions, outputs.familiarity.tolist(), strict=True):
                decision["familiarity"] = familiarity
        if self.rule:
            is_accepted = self.rule.accepts(self.decider.row_confidence(outputs.logits))
            for decision, accepted in zip(decisions, is_accepted.tolist(), strict=True):
                decision["accepted"] = accepted
        if top_k:
            likeliest = np.argsort(-outputs.logits, axis=1, kind="stable")[:, :top_k]
            probabilities = self.decider.probabilities(outputs.logits)
            for row, decision in enumerate(decisions):
                decision["top_labels"] = [names[number] for number in likeliest[row]]
                decision["top_confidences"] = probabilities[row, likeliest[row]].tolist()
        return decisions

    @abstractmethod
    def _run(self, items: list[Any]) -> ModelOutputs:
        """Run the network on texts or images."""


def rounded(decision: Decision) -> dict[str, Any]:
    """Return a decision as a row of a table of answers."""
    row: dict[str, Any] = dict(decision)
    for key in row.keys() & {"confidence", "familiarity", "top_confidences"}:
        row[key] = np.round(row[key], DIGITS).tolist()
    return row


def check_top_k(top_k: int | None) -> None:
    if top_k is not None and (not isinstance(top_k, int | np.integer) or top_k < 1):
        raise JobError(f"--top-k cannot be {top_k!r}: it should be a whole number, 1 or more.")
