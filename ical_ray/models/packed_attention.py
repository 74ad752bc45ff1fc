"""Self-attention on texts whose tokens are laid end to end. It is quickest if they are in order of length. For CPUs."""

from collections.abc import Sequence
from itertools import accumulate, groupby

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MOST_PADDING = 32  # tokens for a text. The scores grow with the square of its length.


class ScoringAttention:
    """Runs on each group of equally long texts, and so needs no mask. It leaves the dropout out."""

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
            positions = torch.arange(int(group_lengths[0]))
            is_token = (positions < group_lengths[:, None]).repeat_interleave(heads, dim=0)
            tokens = starts[:, None] + positions.minimum(group_lengths[:, None] - 1)
            places.append((tokens[:, None] * heads + torch.arange(heads)[:, None]).flatten())
            is_real.append(is_token.flatten())
            self.masks.append(torch.where(is_token, 0.0, -torch.inf)[:, None])
        # A row is one head's part of a token. Selecting these rows pads the texts, and packs them again.
        self.to_padded = torch.cat(places)
        real_rows = torch.cat(is_real).nonzero().squeeze(1)
        self.to_packed = real_rows[self.to_padded[real_rows].argsort()]

    def __call__(self, projections: Sequence[Tensor], dropout: nn.Module) -> Tensor:
        """Return the attended values (N, d), from the N tokens' queries, keys and values."""
        tokens, width = projections[0].shape
        head_width = width // self.heads
        sizes = [mask.numel() for mask in self.masks]
        padded = (each.view(-1, head_width).index_select(0, self.to_padded).split(sizes) for each in projections)
        results = []
        for mask, *parts in zip(self.masks, *padded, strict=True):
            query, key, value = (part.view(len(mask), -1, head_width) for part in parts)
            scores = torch.baddbmm(mask.to(query.dtype), query, key.mT, alpha=head_width**-0.5)
            results.append(torch.bmm(dropout(scores.softmax(dim=-1)), value).flatten(0, 1))
        return torch.cat(results).index_select(0, self.to_packed).view(tokens, width)


def _groups_of_like_length(lengths: Sequence[int]) -> list[tuple[Tensor, ...]]:
    """Return each group's starts and lengths. Its first text is its longest, and at most twice as long as any."""
    groups: list[list[tuple[int, int]]] = []
    longest = 0  # in the last group
    for start, length in zip(accumulate(lengths, initial=0), lengths, strict=False):
        if not 0 <= longest - length <= min(length, MOST_PADDING):
            groups.append([])
            longest = length
        groups[-1].append((start, length))
    return [torch.tensor(group).unbind(dim=1) for group in groups]
