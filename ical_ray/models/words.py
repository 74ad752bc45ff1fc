"""Word vectors, and what the text backbones have in common.

A batch of texts is a (B, T) tensor of vocabulary rows, padded on the right with row 0. Row 1 is the unknown word.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.classifier import Backbone
from ical_ray.models.reserved import PAD, UNKNOWN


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
        words, indices = _unique(with_padding)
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


def _unique(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Compute `torch.unique` with its inverse. On a CPU, NumPy's plain sort does it in a third of the time."""
    if not tokens.is_cpu:
        return torch.unique(tokens, return_inverse=True)
    keys = np.sort(tokens.numpy().astype(np.int64, copy=False) << 32 | np.arange(len(tokens)))  # token, then place
    in_order = keys >> 32
    is_first = np.concatenate([[True], in_order[1:] != in_order[:-1]])
    indices = np.empty_like(keys)
    indices[keys & 0xFFFFFFFF] = is_first.cumsum() - 1
    return torch.from_numpy(in_order[is_first]), torch.from_numpy(indices)


def lengths_of(tokens: Tensor) -> Tensor:
    return (tokens != PAD).sum(dim=1)
