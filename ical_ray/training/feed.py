"""Batches from rows that are resident on the device."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ical_ray.models.classifier import Classifier
from ical_ray.training.group import Group
from ical_ray.training.seeds import derive


@dataclass(frozen=True)
class Batch:
    """One rank's share of a global batch.

    There may be more inputs than labels. The extra ones count for nothing. They fill a short last batch, so that
    BatchNorm never sees a single row, shapes never change, and a rank whose share is empty takes the step too.
    """

    inputs: Tensor
    labels: Tensor
    global_rows: int


class Feed:
    """Deals each epoch's rows out to the ranks. The global batches do not depend on how many ranks there are."""

    def __init__(self, inputs: Tensor, labels: Tensor, batch_size: int, seed: int, group: Group) -> None:
        self.inputs, self.labels = inputs.to(group.device), labels.to(group.device)
        self.batch_size, self.seed, self.group = batch_size, seed, group
        self.rows = len(labels)
        self.steps_per_epoch = -(-self.rows // batch_size)

    def batches(self, epoch: int, skip: int = 0) -> Iterator[Batch]:
        generator = torch.Generator().manual_seed(derive(self.seed, "order", epoch))
        order = torch.randperm(self.rows, generator=generator).to(self.group.device)
        share = max(-(-min(self.batch_size, self.rows) // self.group.size), 2)
        for rows in order.split(self.batch_size)[skip:]:
            mine = rows[self.group.rank :: self.group.size]
            yield Batch(self.inputs[torch.cat([mine, order[: share - len(mine)]])], self.labels[mine], len(rows))


@torch.no_grad()
def logits_of(model: Classifier, inputs: Tensor, classes: int, group: Group) -> Tensor:
    """Every row's class scores (N, K), on every rank. Each row is scored by exactly one of them."""
    model.eval()
    logits = torch.zeros(len(inputs), classes, device=group.device)
    for rows in torch.arange(len(inputs))[group.rank :: group.size].split(model.backbone.scoring_rows):
        if len(rows):
            logits[rows] = model(inputs[rows].to(group.device)).float()
    return group.sum(logits).cpu()
