"""Batches for training and for scoring."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from ical_ray.models.classifier import Classifier
from ical_ray.training.group import Group
from ical_ray.training.seeds import derive


class Source(Protocol):
    """A model's inputs by row. A tensor is one, and is then resident on the device."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: Tensor, /) -> Any: ...
    def to(self, device: torch.device, /) -> "Source": ...


class Stream(ABC):
    """A model's inputs, too many to hold. Those of one chunk are read together."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def to(self, device: torch.device, /) -> "Stream": ...

    @property
    @abstractmethod
    def chunks(self) -> Tensor:
        """(N,) a name for each row's chunk."""

    @property
    @abstractmethod
    def window_rows(self) -> int:
        """How many may be held at once."""

    @abstractmethod
    def read(self, windows: Sequence[Tensor]) -> Iterator[Source]:
        """Each window's rows in its order. Later ones are fetched meanwhile."""


Inputs = Source | Stream


@dataclass(frozen=True)
class Batch:
    """One rank's share of a global batch.

    There may be more inputs than labels. The extra ones count for nothing. They fill a short last batch, so that
    BatchNorm never sees a single row, shapes never change, and a rank whose share is empty takes the step too.
    """

    inputs: Any
    labels: Tensor
    global_rows: int


class BatchLoader:
    """Deals each epoch's rows out to the ranks. The global batches do not depend on how many ranks there are."""

    def __init__(self, inputs: Source, labels: Tensor, batch_size: int, seed: int, group: Group) -> None:
        self.inputs, self.labels = inputs.to(group.device), labels.to(group.device)
        self.batch_size, self.seed, self.group = batch_size, seed, group
        self.rows = len(labels)
        self.steps_per_epoch = -(-self.rows // batch_size)
        self.share = max(-(-min(batch_size, self.rows) // group.size), 2)  # inputs in each `Batch`

    def batches(self, epoch: int, skip: int = 0) -> Iterator[Batch]:
        generator = torch.Generator().manual_seed(derive(self.seed, "order", epoch))
        order = torch.randperm(self.rows, generator=generator).to(self.group.device)
        for rows in order.split(self.batch_size)[skip:]:
            mine = rows[self.group.rank :: self.group.size]
            yield Batch(self.inputs[torch.cat([mine, order[: self.share - len(mine)]])], self.labels[mine], len(rows))


def logits_of(model: Classifier, inputs: Inputs, classes: int, group: Group) -> Tensor:
    """Every row's class scores (N, K)."""
    return for_each_row(model, model, inputs, (classes,), group)


@torch.no_grad()
def for_each_row(
    model: Classifier, compute: Callable[[Any], Tensor], inputs: Inputs, shape: tuple[int, ...], group: Group
) -> Tensor:
    """(N, *shape), on every rank. Each row is computed by exactly one of them."""
    model.eval()
    results = torch.zeros(len(inputs), *shape, device=group.device)
    if len(mine := torch.arange(len(inputs)).tensor_split(group.size)[group.rank]):
        for rows, batch in _in_order(inputs, mine, model.scoring_rows):
            results[rows] = compute(batch.to(group.device)).float()
    return group.sum(results).cpu()


def _in_order(inputs: Inputs, rows: Tensor, batch_size: int) -> Iterator[tuple[Tensor, Any]]:
    if not isinstance(inputs, Stream):
        yield from ((own, inputs[own]) for own in rows.split(batch_size))
        return
    windows = rows.split(inputs.window_rows)
    for held, window in zip(inputs.read(windows), windows, strict=True):
        yield from ((window[places], held[places]) for places in torch.arange(len(window)).split(batch_size))
