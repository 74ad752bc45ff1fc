"""Convolution and max-over-time in one step that does only the work a batch needs. For CPUs.

A filter's response to a window is a sum over its taps, of (tap · the word under it). So each distinct word of the
batch meets each tap once, in one matrix product, and a window's response is a sum of look-ups. Backwards, only the
winning window of each filter has a gradient, and ReLU and dropout have zeroed most of those.
"""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ical_ray.models.bags import sum_bags
from ical_ray.models.linear import linear
from ical_ray.models.reserved import PAD


def window_max(rows: Tensor, tokens: Tensor, *filters: Tensor) -> Tensor:
    """Return each filter's largest response to each text, (B, all maps).

    Args:
        rows: (n, dim), the batch's distinct word vectors. Row 0 is padding: it is zero, and gets no gradient.
        tokens: (B, T), the texts as indices into `rows`.
        filters: (taps, maps, dim) for each width of window.
    """
    return _WindowMax.apply(rows, tokens, *filters)


class _WindowMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, tokens: Tensor, *filters: Tensor) -> Tensor:
        widths = [len(each) for each in filters]
        all_taps = torch.cat(filters)  # (all taps, maps, dim)
        products = linear(rows, all_taps.flatten(0, 1)).view(len(rows), len(all_taps), -1)
        tap_ranges = [range(start, end) for start, end in pairwise(accumulate(widths, initial=0))]
        peaks, winners = zip(*(_largest_responses(products, tokens.numpy(), taps) for taps in tap_ranges), strict=True)
        ctx.save_for_backward(rows, tokens, all_taps, torch.cat(winners, dim=1))
        ctx.widths = widths
        return torch.cat(peaks, dim=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, tokens, all_taps, winners = ctx.saved_tensors
        narrow_tokens = tokens.numpy().astype(np.min_scalar_type(len(rows)))  # which NumPy sorts by radix
        word, weight, terms_per_tap = _gradient_terms(gradient.numpy(), winners.numpy(), narrow_tokens, ctx.widths)
        taps_gradient = sum_bags(rows, word, terms_per_tap, weight).view_as(all_taps)
        rows_gradient = None
        if ctx.needs_input_grad[0]:
            tap = np.arange(len(terms_per_tap)).repeat(terms_per_tap)
            terms_per_word = np.bincount(word, minlength=len(rows))
            by_word = word.argsort(kind="stable")[terms_per_word[PAD] :]
            terms_per_word[PAD] = 0
            rows_gradient = sum_bags(all_taps.flatten(0, 1), tap.take(by_word), terms_per_word, weight.take(by_word))
        return rows_gradient, None, *taps_gradient.split(ctx.widths)


def _largest_responses(products: Tensor, tokens: np.ndarray, taps: range) -> tuple[Tensor, Tensor]:
    """Return the largest responses (B, maps) of the filters that have these taps, and where their windows start.

    `products` is (n, all taps, maps): each distinct word under each tap.
    """
    _, all_taps, maps = products.shape
    texts, length = tokens.shape
    starts = length - len(taps) + 1
    first_product = tokens.astype(np.int32) * all_taps
    windows = np.empty((texts, starts, len(taps)), np.int32)
    for offset, tap in enumerate(taps):
        windows[:, :, offset] = first_product[:, offset : offset + starts] + tap
    responses = F.embedding_bag(torch.from_numpy(windows).flatten(0, 1), products.flatten(0, 1), mode="sum")
    # Channels-last pooling finds the positions eight times as fast as Tensor.max does.
    responses = responses.view(texts, starts, 1, maps).permute(0, 3, 1, 2)
    peaks, winners = F.max_pool2d(responses, (starts, 1), return_indices=True)
    return peaks.view(texts, maps), winners.view(texts, maps)


def _gradient_terms(
    gradient: np.ndarray, winners: np.ndarray, tokens: np.ndarray, widths: list[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List a term for each tap of each winning window that has a gradient, in the order of the filters' rows.

    Returns each term's word and gradient, and how many terms each of those rows has.
    """
    texts, length = tokens.shape
    filters = gradient.shape[1]
    maps = filters // len(widths)
    by_filter = gradient.T.ravel()
    active = np.flatnonzero(by_filter != 0)
    weights = by_filter.take(active)
    window_starts = (winners + length * np.arange(texts)[:, None]).T.take(active)
    first_active = active.searchsorted(texts * np.arange(filters + 1))  # of each filter

    words, term_weights = [], []
    for width, (start, end) in zip(widths, pairwise(first_active[::maps]), strict=True):
        for offset in range(width):
            words.append(tokens.take(window_starts[start:end] + offset))
            term_weights.append(weights[start:end])
    terms_per_row = np.diff(first_active).reshape(-1, maps).repeat(widths, axis=0)
    return np.concatenate(words), np.concatenate(term_weights), terms_per_row.ravel()
