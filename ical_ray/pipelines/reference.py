"""The reference for `familiarity`: a bounded sample of the training rows, and a scale from the validation rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ical_ray.config.job import Job
from ical_ray.models.classifier import Classifier
from ical_ray.models.familiarity import Familiarity, embed, embedding_width
from ical_ray.pipelines.base import Pipeline
from ical_ray.pipelines.train_data import TrainData
from ical_ray.tasks.base import Task
from ical_ray.tasks.config import TaskConfig
from ical_ray.tasks.registry import task_of
from ical_ray.training.group import Group
from ical_ray.training.loader import for_each_row

REFERENCE_ROWS = 4096  # or one for each class, if those are more
SCALE_ROWS = 2000


@dataclass(frozen=True)
class Reference:
    """Every rank takes part in embedding the rows. The main one then fits the scale, once the task is calibrated."""

    embeddings: Tensor  # (R, w) of the sampled training rows
    val_embeddings: Tensor  # (V, w) of the sampled validation rows
    val_places: np.ndarray  # (V,) among all the validation rows
    is_hidden: np.ndarray  # (V, R): with folds a validation row is a training row too, and must not meet its own group

    @classmethod
    def embedded(cls, pipeline: Pipeline[Any], job: Job, model: Classifier, data: TrainData, group: Group) -> Self:
        """Sample the rows, and run the kept model on them."""
        train = data.split.train
        rows = train[choose_rows(task_of(data.config), data.labels[train], data.hashes[train])]
        val_places = np.linspace(0, len(data.split.val) - 1, min(len(data.split.val), SCALE_ROWS)).astype(np.int64)
        val_rows = data.split.val[val_places]

        def embed_batch(batch: Any) -> Tensor:
            _, features = model.scores_and_features(batch)
            return embed(features)

        inputs = pipeline.reference_view(job, data)(np.concatenate([rows, val_rows]))
        embeddings = for_each_row(model, embed_batch, inputs, (embedding_width(model),), group)
        is_same_group = data.groups[val_rows, None] == data.groups[rows]
        is_hidden = is_same_group if data.folds else np.zeros_like(is_same_group)
        return cls(embeddings[: len(rows)], embeddings[len(rows) :], val_places, is_hidden)

    def fitted(self, config: TaskConfig, val_logits: np.ndarray) -> Familiarity:
        logit_scale = 0.0 if config.label_sets else config.calibration.scale
        familiarity = Familiarity.of_reference(self.embeddings, logit_scale)
        logits = torch.from_numpy(val_logits[self.val_places])
        familiarity.fit_scale(self.val_embeddings, logits, torch.from_numpy(self.is_hidden))
        return familiarity


def choose_rows(task: Task, labels: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Return the places of distinct inputs, with each class's share in proportion to the root of its size.

    So a small class is covered, and a large one, which is more varied, still gets more. The hashes make the draw.
    """
    rows, classes = task.positives(labels)
    unlabelled = np.setdiff1d(np.arange(len(labels)), rows)  # count as one more class
    rows = np.concatenate([rows, unlabelled])
    classes = np.concatenate([classes, np.full(len(unlabelled), len(task.config.classes))])

    order = np.lexsort([hashes[rows], classes])
    rows = rows[order]
    classes = classes[order]
    is_distinct = np.r_[True, (hashes[rows[1:]] != hashes[rows[:-1]]) | (classes[1:] != classes[:-1])]
    rows = rows[is_distinct]
    classes = classes[is_distinct]

    rank_in_class = np.arange(len(rows)) - np.searchsorted(classes, classes)
    turns = np.full(len(labels), np.inf)
    np.minimum.at(turns, rows, rank_in_class / np.sqrt(np.bincount(classes)[classes]))
    count = min(max(REFERENCE_ROWS, np.sum(turns == 0)), np.isfinite(turns).sum())
    return np.sort(np.argsort(turns, kind="stable")[:count])
