"""What a pipeline hands to `ical export`: a module to trace, and what its `Runner` needs beside the graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ical_ray.models.classifier import Classifier
from ical_ray.models.familiarity import Familiarity, embed
from ical_ray.pipelines.runner import Runner

FEATURES = "features"  # the output in which the backbone ends. `--int8` quantises all that leads to it.


class Answers(nn.Module):
    """The end of every graph. It leaves out the untrained classes, and adds the familiarity."""

    trained: Tensor  # the numbers of the classes that are given

    def __init__(self, is_trained: np.ndarray, reference: Familiarity | None) -> None:
        super().__init__()
        self.register_buffer("trained", torch.from_numpy(np.flatnonzero(is_trained)))
        self.reference = reference

    @property
    def names(self) -> list[str]:
        return ["logits", "familiarity"] if self.reference else ["logits"]

    def forward(self, scores: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        logits = scores[:, self.trained]
        return (logits, self.reference(embed(features), logits)) if self.reference else (logits,)


class Graph(nn.Module):
    """A whole model from one prepared input to its outputs. A batch of one traces where many a network's would not."""

    def __init__(self, model: Classifier, answers: Answers) -> None:
        super().__init__()
        self.model = model
        self.answers = answers

    @property
    def output_names(self) -> list[str]:
        return [*self.answers.names, FEATURES]

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        scores, features = self.model.scores_and_features(inputs)
        return *self.answers(scores, features), features


@dataclass(frozen=True)
class ExportPlan:
    graph: Graph
    examples: Mapping[str, Tensor]  # of the graph's inputs, by name and in their order
    runner: type[Runner]
    settings: Mapping[str, Any]  # for the runner, as JSON holds them
    probes: Sequence[Any]  # made-up raw inputs, on which the export must agree with the model
    requirements: Sequence[str] = ()  # the runner's, beyond those of every export
    files: Mapping[str, bytes] = field(default_factory=dict)  # for the runner, by name
    free_axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)  # of each input: those that vary, named
    tolerance: float = 1e-3  # of a logit, as a share of the largest
