"""Batches for training and for scoring."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from ical_ray.models.classifier import Classifier
from ical_ray.training.devices import scoring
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
        """The id of each row's chunk, (N,)."""

    @property
    @abstractmethod
    def window_rows(self) -> int:
        """The number of rows that may be held in memory at once."""

    @abstractmethod
    def read(self, windows: Sequence[Tensor]) -> Iterator[Source]:
        """Yield each window's inputs, in the order of its rows, while later windows are fetched."""


Inputs = Source | Stream


@dataclass(frozen=True)
class Batch:
    """One rank's share of a global batch.

    There may be more inputs than labels. The extra ones have no loss. They pad a short last batch, so that
    BatchNorm never sees a single row, shapes never change, and a rank whose share is empty takes the step too.
    """

    inputs: Any
    labels: Tensor
    global_rows: int


class BatchLoader:
    """Deals each epoch's rows out to the ranks. The global batches do not depend on how many ranks there are."""

    def __init__(self, inputs: Source, labels: Tensor, batch_size: int, seed: int, group: Group) -> None:
        self.inputs = inputs.to(group.device)
        self.labels = labels.to(group.device)
        self.batch_size = batch_size
        self.seed = seed
        self.group = group
        self.rows = len(labels)
        self.steps_per_epoch = math.ceil(self.rows / batch_size)
        rows_per_rank = math.ceil(min(batch_size, self.rows) / group.size)
        self.share = max(rows_per_rank, 2)  # inputs in each `Batch`, with its padding

    def batches(self, epoch: int, skip: int = 0) -> Iterator[Batch]:
        """Yield this rank's batches for an epoch, without the first `skip`."""
        generator = torch.Generator().manual_seed(derive(self.seed, "order", epoch))
        order = torch.randperm(self.rows, generator=generator).to(self.group.device)
        for rows in order.split(self.batch_size)[skip:]:
            rank_rows = rows[self.group.rank :: self.group.size]
            padding = order[: self.share - len(rank_rows)]
            inputs = self.inputs[torch.cat([rank_rows, padding])]
            yield Batch(inputs, self.labels[rank_rows], len(rows))


def logits_of(model: Classifier, inputs: Inputs, classes: int, group: Group) -> Tensor:
    """Return every row's class scores, (N, K)."""
    return for_each_row(model, model, inputs, (classes,), group)


def for_each_row(
    model: Classifier, compute: Callable[[Any], Tensor], inputs: Inputs, shape: tuple[int, ...], group: Group
) -> Tensor:
    """Return `compute` of every row, (N, *shape), on every rank. Each row is computed by exactly one of them."""
    model.eval()
    results = torch.zeros(len(inputs), *shape, device=group.device)
    rank_rows = torch.arange(len(inputs)).tensor_split(group.size)[group.rank]
    if len(rank_rows):
        with scoring(model):
            for rows, batch in _batches_in_order(inputs, rank_rows, model.scoring_rows):
                results[rows] = compute(batch.to(group.device)).float()
    return group.sum(results).cpu()


def _batches_in_order(inputs: Inputs, rows: Tensor, batch_size: int) -> Iterator[tuple[Tensor, Any]]:
    """Yield each batch's row numbers and inputs, without shuffling."""
    if not isinstance(inputs, Stream):
        for batch_rows in rows.split(batch_size):
            yield batch_rows, inputs[batch_rows]
        return
    windows = rows.split(inputs.window_rows)
    for window_inputs, window_rows in zip(inputs.read(windows), windows, strict=True):
        for positions in torch.arange(len(window_rows)).split(batch_size):
            yield window_rows[positions], window_inputs[positions]
