"""Runs a network on groups of texts of like length, so that little of its work is on padding."""

from collections.abc import Callable

import torch
from torch import Tensor

# What one more call of a DCNN costs. A batch is split only where that saves more padding.
CALL_COST_IN_WORDS = 150


def encode_by_length(encode: Callable[[Tensor, Tensor], Tensor], vectors: Tensor, lengths: Tensor) -> Tensor:
    """Compute `encode(vectors, lengths)` for vectors (B, T, dim), with each group cut to its longest text."""
    lengths, order = lengths.sort(descending=True, stable=True)
    sizes = _group_sizes(lengths.tolist())
    groups = zip(vectors.index_select(0, order).split(sizes), lengths.split(sizes), strict=True)
    encoded = [encode(group[:, : max(int(group_lengths[0]), 1)], group_lengths) for group, group_lengths in groups]
    return torch.cat(encoded)[order.argsort()]


def _group_sizes(lengths: list[int]) -> list[int]:
    """Split descending lengths wherever that saves enough padding, and return the groups' sizes."""
    longest = lengths[0]
    savings = [((longest - length) * (len(lengths) - cut), cut) for cut, length in enumerate(lengths)]
    padding_saved, best_cut = max(savings)
    if padding_saved <= CALL_COST_IN_WORDS:
        return [len(lengths)]
    return _group_sizes(lengths[:best_cut]) + _group_sizes(lengths[best_cut:])
