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

# What one more call of a DCNN costs. A batch is split by length only where that saves more padding.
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

    After `use_rowwise_gradients`, the weight needs no gradient, so DDP and ordinary optimisers ignore it. Each forward
    pass then leaves `batch_rows`: the batch's distinct words, and a copy of their rows that collects the gradient.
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
        self.batch_rows: tuple[Tensor, Tensor] | None = None

    def use_rowwise_gradients(self) -> None:
        self.weight.requires_grad_(False)
        self.rowwise = True

    def distinct(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors (n, dim) of the batch's distinct words, padding first, and `tokens` as their indices."""
        with_padding = F.pad(tokens.flatten(), (1, 0), value=PAD)
        words, indices = torch.unique(with_padding, return_inverse=True)
        rows = F.embedding(words, self.weight, padding_idx=PAD)
        if self.rowwise and torch.is_grad_enabled():
            self.batch_rows = (words, rows.requires_grad_())
        return rows, indices[1:].view(tokens.shape)

    def forward(self, tokens: Tensor) -> Tensor:
        """Look up the vectors (B, T, dim) of tokens (B, T)."""
        if not self.rowwise:
            return F.embedding(tokens, self.weight, padding_idx=PAD)
        rows, indices = self.distinct(tokens)
        return F.embedding(indices, rows, padding_idx=PAD)


class TextBackbone(Backbone):
    """A network over a word table, with a plain form and an equal one that is faster on a CPU."""

    words: WordTable
    fast = True

    def set_fast_path(self, enabled: bool) -> None:
        self.fast = enabled

    def plain_forward(self, tokens: Tensor) -> Tensor:
        """Compute the features as the paper describes them."""
        raise NotImplementedError

    def fast_forward(self, tokens: Tensor) -> Tensor:
        """Compute the same features, up to rounding, with less work on a CPU."""
        raise NotImplementedError

    def forward(self, tokens: Tensor) -> Tensor:
        if self.fast and tokens.device.type == "cpu":
            return self.fast_forward(tokens.long())
        return self.plain_forward(tokens.long())


def lengths_of(tokens: Tensor) -> Tensor:
    return (tokens != PAD).sum(dim=1)


def encode_by_length(encode: Callable[[Tensor, Tensor], Tensor], table: WordTable, tokens: Tensor) -> Tensor:
    """Run `encode(vectors, lengths)` on groups of texts of similar length, each cut to its longest text."""
    lengths, order = lengths_of(tokens).sort(descending=True, stable=True)
    sizes = _group_sizes(lengths.tolist())
    rows, indices = table.distinct(tokens[order])
    encoded = []
    for group_indices, group_lengths in zip(indices.split(sizes), lengths.split(sizes), strict=True):
        longest = max(int(group_lengths[0]), 1)
        vectors = F.embedding(group_indices[:, :longest], rows, padding_idx=PAD)
        encoded.append(encode(vectors, group_lengths))
    return torch.cat(encoded)[order.argsort()]


def _group_sizes(lengths: list[int]) -> list[int]:
    """Split descending lengths wherever that saves enough padding, and return the groups' sizes."""
    longest = lengths[0]
    savings = [((longest - length) * (len(lengths) - cut), cut) for cut, length in enumerate(lengths)]
    padding_saved, best_cut = max(savings)
    if padding_saved <= CALL_COST_IN_WORDS:
        return [len(lengths)]
    return _group_sizes(lengths[:best_cut]) + _group_sizes(lengths[best_cut:])
