"""Self-attention on texts whose tokens are laid end to end, longest text first. For CPUs."""

from collections.abc import Sequence
from itertools import accumulate, groupby

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ScoringAttention:
    """Runs on each group of equally long texts, and so needs no mask."""

    def __init__(self, lengths: Sequence[int], heads: int) -> None:
        self.groups = [(len(list(texts)), length) for length, texts in groupby(lengths)]
        self.heads = heads

    def __call__(self, projections: Sequence[Tensor], dropout: nn.Module) -> Tensor:
        """Return the attended values (N, d), from the N tokens' queries, keys and values."""
        sizes = [texts * length for texts, length in self.groups]
        results = []
        for (texts, length), *parts in zip(self.groups, *(each.split(sizes) for each in projections), strict=True):
            query, key, value = (part.view(texts, length, self.heads, -1).transpose(1, 2) for part in parts)
            attended = F.scaled_dot_product_attention(query, key, value)
            results.append(attended.transpose(1, 2).reshape(texts * length, -1))
        return torch.cat(results)


class TrainingAttention:
    """Pads the texts within a few groups of like length.

    torch's fused kernel has no dropout on a CPU. Without that kernel, a group takes a dozen small operations, which
    cost more than some padding does.
    """

    def __init__(self, lengths: Sequence[int], heads: int) -> None:
        self.heads = heads
        self.masks = []  # for each group, (texts · heads, 1, longest), which is added to the scores
        places = []
        is_real = []
        for starts, group_lengths in _groups_of_like_length(lengths):
            positions = torch.arange(int(group_lengths.max()))
            is_token = (positions < group_lengths[:, None]).repeat_interleave(heads, dim=0)
            tokens = starts[:, None] + positions.minimum(group_lengths[:, None] - 1)
            places.append((tokens[:, None] * heads + torch.arange(heads)[:, None]).flatten())
            is_real.append(is_token.flatten())
            self.masks.append(torch.where(is_token, 0.0, -torch.inf)[:, None])
        # A row is one head's part of a token. These two lead from the packed rows to the padded ones, and back.
        self.packed_rows = torch.cat(places)
        real_rows = torch.cat(is_real).nonzero().squeeze(1)
        self.padded_rows = real_rows[self.packed_rows[real_rows].argsort()]

    def __call__(self, projections: Sequence[Tensor], dropout: nn.Module) -> Tensor:
        """Return the attended values (N, d), from the N tokens' queries, keys and values."""
        tokens, width = projections[0].shape
        head_width = width // self.heads
        sizes = [mask.numel() for mask in self.masks]
        padded = (each.view(-1, head_width).index_select(0, self.packed_rows).split(sizes) for each in projections)
        results = []
        for mask, *parts in zip(self.masks, *padded, strict=True):
            query, key, value = (part.view(len(mask), -1, head_width) for part in parts)
            scores = torch.baddbmm(mask.to(query.dtype), query, key.mT, alpha=head_width**-0.5)
            results.append(torch.bmm(dropout(scores.softmax(dim=-1)), value).flatten(0, 1))
        return torch.cat(results).index_select(0, self.padded_rows).view(tokens, width)


def _groups_of_like_length(lengths: Sequence[int]) -> list[tuple[Tensor, ...]]:
    """Return each group's starts and lengths. No text is padded by more than its own length."""
    groups: list[list[tuple[int, int]]] = []
    for start, length in zip(accumulate(lengths, initial=0), lengths, strict=False):
        if not groups or not length <= groups[-1][0][1] <= 2 * length:
            groups.append([])
        groups[-1].append((start, length))
    return [torch.tensor(group).unbind(dim=1) for group in groups]
