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


def window_max(rows: Tensor, filters: Tensor, tokens: Tensor) -> Tensor:
    """Return each filter's largest response to each text, (B, maps).

    Args:
        rows: (n, dim), the batch's distinct word vectors. Row 0 is padding: it is zero, and gets no gradient.
        filters: (taps, maps, dim).
        tokens: (B, T), the texts as indices into `rows`.
    """
    return _WindowMax.apply(rows, filters, tokens)


class _WindowMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, filters: Tensor, tokens: Tensor) -> Tensor:
        taps, maps, _ = filters.shape
        products = (rows @ filters.flatten(0, 1).T).view(-1, maps)  # row u·taps + j is word u under tap j

        windows = tokens.unfold(1, taps, 1).numpy()  # (B, starts, taps)
        is_word = windows != PAD
        product_rows = (windows * taps + np.arange(taps))[is_word]
        words_per_window = is_word.sum(axis=2).ravel()
        responses = _sum_bags(products, product_rows, words_per_window)

        # Channels-last pooling finds the positions eight times as fast as Tensor.max does.
        texts, starts, _ = windows.shape
        responses = responses.view(texts, starts, 1, maps).permute(0, 3, 1, 2)
        peaks, winners = F.max_pool2d(responses, (starts, 1), return_indices=True)
        ctx.save_for_backward(rows, filters, tokens, winners.view(texts, maps))
        return peaks.view(texts, maps)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        rows, filters, tokens, winners = ctx.saved_tensors
        taps, maps, _ = filters.shape

        # A term for each tap of each winning window that has a gradient, in the order of the filters' rows.
        filter_index, text_index = np.nonzero(gradient.numpy().T != 0)
        tap = np.arange(taps)[:, None]
        window_start = text_index * tokens.shape[1] + winners.numpy()[text_index, filter_index]
        word = tokens.numpy().take(window_start + tap).ravel()
        terms = np.flatnonzero(word != PAD)
        word = word[terms]
        filter_row = (tap * maps + filter_index).take(terms)
        weight = np.tile(gradient.numpy()[text_index, filter_index], taps)[terms]

        terms_per_filter_row = np.bincount(filter_row, minlength=taps * maps)
        filters_gradient = _sum_bags(rows, word, terms_per_filter_row, weight)
        rows_gradient = None
        if ctx.needs_input_grad[0]:
            order = word.astype(np.min_scalar_type(len(rows))).argsort(kind="stable")  # narrow keys get a radix sort
            terms_per_word = np.bincount(word, minlength=len(rows))
            rows_gradient = _sum_bags(filters.flatten(0, 1), filter_row[order], terms_per_word, weight[order])
        return rows_gradient, filters_gradient.view_as(filters), None


def _sum_bags(table: Tensor, index: np.ndarray, counts: np.ndarray, weight: np.ndarray | None = None) -> Tensor:
    """Return a matrix whose row i is the weighted sum of the next `counts[i]` rows of `table` that `index` names."""
    return F.embedding_bag(
        torch.from_numpy(index),
        table.detach(),  # or embedding_bag keeps books for a backward pass of its own
        torch.from_numpy(counts.cumsum() - counts),
        mode="sum",
        per_sample_weights=None if weight is None else torch.from_numpy(weight),
    )
