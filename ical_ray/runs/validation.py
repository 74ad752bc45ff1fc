"""How a run scores its epochs: on held-out rows, or by cross-validation, which is in `folds.py`."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from ical_ray.config.job import Job
from ical_ray.errors import DivergedError
from ical_ray.metrics.mixture import mixture_weights
from ical_ray.models.classifier import Classifier
from ical_ray.pipelines.outputs import ModelOutputs
from ical_ray.pipelines.registry import pipeline_of
from ical_ray.pipelines.train_data import TrainData
from ical_ray.tasks.registry import task_of
from ical_ray.training.group import Group
from ical_ray.training.loader import Inputs, for_each_row, logits_of

# An ensemble's weights are few, so they are fitted on a sample of about so many scores, but at least so many rows.
MIXTURE_SCORES = 2**18
MIXTURE_ROWS = 500


class Validation(Protocol):
    """Every rank makes the same calls, and gets the same answers."""

    def logits_after(self, epoch: int) -> np.ndarray:
        """Return the validation rows' logits after an epoch. An ensemble's weights are first fitted to those rows."""

    def outputs(self) -> ModelOutputs:
        """Return the outputs for the validation rows, and then the test rows, once the model is the kept one."""


@dataclass
class HeldOutRows:
    job: Job
    data: TrainData
    model: Classifier
    group: Group

    def __post_init__(self) -> None:
        self.pipeline = pipeline_of(self.data.config, self.data.files)
        self.stages = self.pipeline.stages(self.job, self.data)
        self.classes = len(self.data.config.classes)
        self.task = task_of(self.data.config)

    def logits_after(self, epoch: int) -> np.ndarray:
        rows = self.data.split.val
        learnable = rows[~self.task.has_label_among(self.data.labels[rows], ~self.task.is_trained)]
        if is_ensemble(self.model) and len(learnable):
            sample = learnable[:: mixture_stride(len(learnable), self.classes)]
            fit_mixture(self.model, self.member_scores(epoch, sample), self.data.labels[sample])
        return logits_of(self.model, self._inputs(epoch, rows), self.classes, self.group).numpy()

    def member_scores(self, epoch: int, rows: np.ndarray) -> np.ndarray:
        """Return the rows' scores by each member of the model, (N, K, M)."""
        shape = (self.classes, len(self.model.prior_weights))
        return for_each_row(self.model, self.model.member_scores, self._inputs(epoch, rows), shape, self.group).numpy()

    def outputs(self) -> ModelOutputs:
        return self.score(np.concatenate([self.data.split.val, self.data.split.test]))

    def score(self, rows: np.ndarray) -> ModelOutputs:
        return self.pipeline.score(self.job, self.model, self.data, rows, self.group)

    def _inputs(self, epoch: int, rows: np.ndarray) -> Inputs:
        return self.stages[(epoch - 1) // self.job.train.epochs].validation(rows)


def epoch_tolerance(job: Job, data: TrainData) -> float:
    """Return how far an earlier epoch's validation score must lead, to be kept over a later one."""
    return task_of(data.config).score_noise(data.labels[data.split.val]) if job.train.keep == "latest" else 0.0


def is_ensemble(model: Classifier) -> bool:
    return len(model.prior_weights) > 1


def mixture_stride(rows: int, classes: int) -> int:
    return math.ceil(rows / max(MIXTURE_SCORES // classes, MIXTURE_ROWS))


def fit_mixture(model: Classifier, scores: np.ndarray, labels: np.ndarray) -> None:
    """Give an ensemble the weights that suit its members' scores (N, K, M) of rows that they were not trained on."""
    if not np.isfinite(scores).all():
        raise DivergedError("The model's scores are not finite.")
    weights, shift = mixture_weights(scores, labels, np.array(list(model.prior_weights.values())))
    model.member_weights.copy_(torch.from_numpy(weights))
    model.shift.fill_(shift)
