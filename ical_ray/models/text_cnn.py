"""The convolutional sentence classifier of Kim (2014), with the ICAL paper's 150 maps a window."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.limits import require_positive
from ical_ray.models.reserved import PAD
from ical_ray.models.window_max import window_max
from ical_ray.models.words import TextBackbone, Words, WordTable, lengths_of


class TextCNN(TextBackbone):
    """CNN-rand: filters of several widths slide over the word vectors, and each keeps its largest response."""

    frozen_words = False

    def __init__(
        self,
        words: Words,
        *,
        dim: int | None = None,
        windows: Sequence[int] = (3, 4, 5),
        maps: int = 150,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        require_positive(dim=dim, windows=windows, maps=maps)
        self.words = WordTable(words, dim, default_dim=300, spread=0.25, frozen=self.frozen_words)
        self.width = len(windows) * maps
        self.margin = max(windows) - 1  # padding on each side, so that every word meets every tap
        # (taps, maps, dim) for each window: the layout that the fast path multiplies by without a copy.
        self.filters = nn.ParameterList(torch.empty(taps, maps, self.words.dim) for taps in windows)
        for filters in self.filters:
            bound = (len(filters) * self.words.dim) ** -0.5  # as nn.Conv1d starts
            nn.init.uniform_(filters, -bound, bound)
        self.bias = nn.Parameter(torch.zeros(self.width))
        self.dropout = nn.Dropout(dropout)

    def plain_forward(self, tokens: Tensor) -> Tensor:
        padded = F.pad(tokens, (self.margin, self.margin), value=PAD)
        vectors = self.words(padded).transpose(1, 2)  # (B, dim, T)
        peaks = [F.conv1d(vectors, filters.permute(1, 2, 0)).amax(dim=2) for filters in self.filters]
        return self._activate(torch.cat(peaks, dim=1))

    def fast_forward(self, tokens: Tensor) -> Tensor:
        # Windows of padding alone all give the same response, so one column past the longest text stands for the rest.
        longest = int(lengths_of(tokens).max())
        padded = F.pad(tokens[:, : longest + 1], (self.margin, self.margin), value=PAD)
        rows, indices = self.words.distinct(padded)
        return self._activate(window_max(rows, indices, *self.filters))

    def _activate(self, peaks: Tensor) -> Tensor:
        # Bias and ReLU keep the order of a filter's responses, so they can follow the maximum.
        return self.dropout(F.relu(peaks + self.bias))


class StaticTextCNN(TextCNN):
    """CNN-static: the word vectors stay as they were loaded."""

    frozen_words = True
