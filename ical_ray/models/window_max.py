"""Convolution and max-over-time in one step that does only the work a batch needs. For CPUs.

A filter's response to a window is a sum over its taps, of (tap · the word under it). So each distinct word of the
batch meets each tap once, in one matrix product, and a window's response is a sum of look-ups. Backwards, only the
winning window of each filter has a gradient, and ReLU and dropout have zeroed most of those.

The bookkeeping is in NumPy, which is several times as fast as torch on integer arrays this small.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ical_ray.models.reserved import PAD


def window_max(rows: Tensor, filters: Tensor, places: Tensor) -> Tensor:
    """Each filter's largest response to each text, (B, maps).

    Args:
        rows: (n, dim), the batch's distinct word vectors. Row 0 is padding: it is zero, and gets no gradient.
        filters: (taps, maps, dim).
        places: (B, T), the texts as indices into `rows`.
    """
    return _WindowMax.apply(rows, filters, places)


class _WindowMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, filters: Tensor, places: Tensor) -> Tensor:
        taps, maps, _ = filters.shape
        products = (rows @ filters.flatten(0, 1).T).view(-1, maps)  # row u·taps + j is word u under tap j

        windows = places.unfold(1, taps, 1).numpy()  # (B, starts, taps)
        real = windows != PAD
        responses = _sum_bags(products, (windows * taps + np.arange(taps))[real], real.sum(axis=2).ravel())

        # Channels-last pooling finds the positions eight times as fast as Tensor.max does.
        texts, starts, _ = windows.shape
        responses = responses.view(texts, starts, 1, maps).permute(0, 3, 1, 2)
        peaks, winners = F.max_pool2d(responses, (starts, 1), return_indices=True)
        ctx.save_for_backward(rows, filters, places, winners.view(texts, maps))
        return peaks.view(texts, maps)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        rows, filters, places, winners = ctx.saved_tensors
        taps, maps, _ = filters.shape

        # A term for each tap of each winning window that has a gradient, in the order of the filters' rows.
        filter_, text = np.nonzero(gradient.numpy().T != 0)
        tap = np.arange(taps)[:, None]
        word = places.numpy().take(text * places.shape[1] + winners.numpy()[text, filter_] + tap).ravel()
        term = np.flatnonzero(word != PAD)
        word, filter_row = word[term], (tap * maps + filter_).take(term)
        weight = np.tile(gradient.numpy()[text, filter_], taps)[term]

        for_filters = _sum_bags(rows, word, np.bincount(filter_row, minlength=taps * maps), weight)
        for_rows = None
        if ctx.needs_input_grad[0]:
            order = word.astype(np.min_scalar_type(len(rows))).argsort(kind="stable")  # narrow keys get a radix sort
            counts = np.bincount(word, minlength=len(rows))
            for_rows = _sum_bags(filters.flatten(0, 1), filter_row[order], counts, weight[order])
        return for_rows, for_filters.view_as(filters), None


def _sum_bags(table: Tensor, index: np.ndarray, counts: np.ndarray, weight: np.ndarray | None = None) -> Tensor:
    """Row i is the weighted sum of the next `counts[i]` rows of `table` that `index` names."""
    return F.embedding_bag(
        torch.from_numpy(index),
        table.detach(),  # or embedding_bag keeps books for a backward pass of its own
        torch.from_numpy(counts.cumsum() - counts),
        mode="sum",
        per_sample_weights=None if weight is None else torch.from_numpy(weight),
    )
