"""Word vectors, and what the text backbones have in common.

A batch of texts is a (B, T) tensor of vocabulary rows, padded on the right with row 0. Row 1 is the unknown word.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.classifier import Backbone
from ical_ray.models.reserved import PAD, UNKNOWN

# What one more call of an LSTM or a DCNN costs. A batch is split by length only where that saves more padding.
CALL_COST_IN_WORDS = 150


@dataclass(frozen=True)
class Words:
    """A vocabulary's size and, where there are pretrained vectors, their width and the rows that have one."""

    count: int
    dim: int | None = None
    rows: Tensor | None = None  # (n,)
    vectors: Tensor | None = None  # (n, dim)
    length: int = 40  # T


class WordTable(nn.Module):
    """An embedding whose gradient can be kept to the rows that a batch uses.

    Once an optimiser has called `hand_over`, the table is no leaf of autograd, so DDP and ordinary optimisers pass it
    by. Each forward pass then leaves `lent`: the batch's distinct words, and a copy of their rows that is a leaf.
    """

    def __init__(self, words: Words, dim: int | None, *, default_dim: int, spread: float, frozen: bool = False) -> None:
        super().__init__()
        if dim is not None and words.dim not in (None, dim):
            raise ValueError(f"dim is {dim}, but the pretrained vectors have {words.dim} numbers; leave dim out")
        self.dim = words.dim or dim or default_dim
        # A generator of its own, so that the vocabulary's size does not shift the other layers' starting weights.
        generator = torch.Generator().manual_seed(int(torch.randint(2**62, ())))
        weight = torch.empty(words.count, self.dim).uniform_(-spread, spread, generator=generator)
        # No training row holds an unknown word, so its vector is never learnt, and a random one would be noise.
        weight[[PAD, UNKNOWN]] = 0
        if words.rows is not None and words.vectors is not None:
            weight[words.rows] = words.vectors
        self.weight = nn.Parameter(weight, requires_grad=not frozen)
        self.rowwise = False
        self.lent: tuple[Tensor, Tensor] | None = None

    def hand_over(self) -> None:
        self.weight.requires_grad_(False)
        self.rowwise = True

    def distinct(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The vectors (n, dim) of the batch's distinct words, padding first, and `tokens` renumbered to index them."""
        words, places = torch.unique(F.pad(tokens.flatten(), (1, 0), value=PAD), return_inverse=True)
        rows = F.embedding(words, self.weight, padding_idx=PAD)
        if self.rowwise and torch.is_grad_enabled():
            self.lent = words, rows.requires_grad_()
        return rows, places[1:].view(tokens.shape)

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, T) → (B, T, dim)."""
        rows, places = self.distinct(tokens) if self.rowwise else (self.weight, tokens)
        return F.embedding(places, rows, padding_idx=PAD)


class TextBackbone(Backbone):
    """A network over a word table, with a plain form and an equal one that is faster on a CPU."""

    words: WordTable
    fast = True

    def plain(self, tokens: Tensor) -> Tensor:
        raise NotImplementedError

    def tuned(self, tokens: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, tokens: Tensor) -> Tensor:
        form = self.tuned if self.fast and tokens.device.type == "cpu" else self.plain
        return form(tokens.long())


def lengths_of(tokens: Tensor) -> Tensor:
    return (tokens != PAD).sum(dim=1)


def by_length(encode: Callable[[Tensor, Tensor], Tensor], table: WordTable, tokens: Tensor) -> Tensor:
    """`encode(vectors, lengths)` on groups of texts of like length, each group cut to its longest text."""
    lengths, order = lengths_of(tokens).sort(descending=True, stable=True)
    sizes = _group_sizes(lengths.tolist())
    rows, places = table.distinct(tokens[order])
    encoded = [
        encode(F.embedding(group[:, : max(int(length[0]), 1)], rows, padding_idx=PAD), length)
        for group, length in zip(places.split(sizes), lengths.split(sizes), strict=True)
    ]
    return torch.cat(encoded)[order.argsort()]


def _group_sizes(descending: list[int]) -> list[int]:
    saved, cut = max(((descending[0] - length) * (len(descending) - at), at) for at, length in enumerate(descending))
    if saved <= CALL_COST_IN_WORDS:
        return [len(descending)]
    return _group_sizes(descending[:cut]) + _group_sizes(descending[cut:])
