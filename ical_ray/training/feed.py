"""Batches for training and for scoring."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from ical_ray.models.classifier import Classifier
from ical_ray.models.hcp import HypothesisClassifier
from ical_ray.training.group import Group
from ical_ray.training.seeds import derive


class Source(Protocol):
    """A model's inputs by row. A tensor is one, and is then resident on the device."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: Tensor, /) -> Any: ...
    def to(self, device: torch.device, /) -> "Source": ...


@dataclass(frozen=True)
class Batch:
    """One rank's share of a global batch.

    There may be more inputs than labels. The extra ones count for nothing. They fill a short last batch, so that
    BatchNorm never sees a single row, shapes never change, and a rank whose share is empty takes the step too.
    """

    inputs: Any
    labels: Tensor
    global_rows: int


class Feed:
    """Deals each epoch's rows out to the ranks. The global batches do not depend on how many ranks there are."""

    def __init__(self, inputs: Source, labels: Tensor, batch_size: int, seed: int, group: Group) -> None:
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


def logits_of(model: Classifier, inputs: Source, classes: int, group: Group) -> Tensor:
    """Every row's class scores (N, K)."""
    return for_each_row(model, model, inputs, (classes,), group)


def located(model: HypothesisClassifier, inputs: Source, classes: int, group: Group) -> tuple[Tensor, Tensor]:
    """Those scores, and the place (N, K) of each class's best hypothesis."""
    both = for_each_row(model, lambda batch: torch.stack(model.locate(batch), dim=1), inputs, (2, classes), group)
    return both[:, 0], both[:, 1].long()


@torch.no_grad()
def for_each_row(
    model: Classifier, compute: Callable[[Any], Tensor], inputs: Source, shape: tuple[int, ...], group: Group
) -> Tensor:
    """(N, *shape), on every rank. Each row is computed by exactly one of them."""
    model.eval()
    results = torch.zeros(len(inputs), *shape, device=group.device)
    for rows in torch.arange(len(inputs))[group.rank :: group.size].split(model.scoring_rows):
        if len(rows):
            results[rows] = compute(inputs[rows].to(group.device)).float()
    return group.sum(results).cpu()
