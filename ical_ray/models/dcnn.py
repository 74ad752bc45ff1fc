"""The Dynamic Convolutional Neural Network of Kalchbrenner, Grefenstette and Blunsom (2014)."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.dropout import Dropout
from ical_ray.models.limits import require_positive
from ical_ray.models.words import TextBackbone, Words, WordTable, encode_by_length, lengths_of


class DCNN(TextBackbone):
    """Layers of wide convolution, folding, k-max pooling, bias and tanh. Each text's k follows its own length."""

    def __init__(
        self,
        words: Words,
        *,
        dim: int | None = None,
        windows: Sequence[int] = (7, 5),
        maps: Sequence[int] = (6, 14),
        k_top: int = 4,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        require_positive(dim=dim, windows=windows, maps=maps, k_top=k_top)
        if len(windows) != len(maps):
            raise ValueError("windows and maps need one entry each for every layer")
        self.words = WordTable(words, dim, default_dim=48, spread=0.25)
        rows = self.words.dim
        if rows % 2 ** len(windows):
            raise ValueError(
                f"each of {len(windows)} layers halves the word vectors, which {rows} numbers do not allow"
            )
        self.layers = nn.ModuleList()
        for window, maps_in, maps_out in zip(windows, (1, *maps), maps, strict=False):
            # Every row of the word vectors has filters of its own, and folding adds neighbouring rows. A convolution
            # whose groups span two rows does both. Its bias may come before the pooling, whose choice it cannot change.
            rows //= 2
            self.layers.append(nn.Conv1d(2 * rows * maps_in, rows * maps_out, window, padding=window - 1, groups=rows))
        self.windows = tuple(windows)
        self.k_top = k_top
        self.dropout = Dropout(dropout)
        self.width = rows * maps[-1] * k_top

    def plain_forward(self, tokens: Tensor) -> Tensor:
        return self.dropout(self._encode(nn.Conv1d.forward, self.words(tokens), lengths_of(tokens)))

    def fast_forward(self, tokens: Tensor) -> Tensor:
        return self.dropout(encode_by_length(partial(self._encode, conv_as_matmul), self.words, tokens))

    def _encode(self, convolve: Callable[..., Tensor], vectors: Tensor, lengths: Tensor) -> Tensor:
        signal = vectors.transpose(1, 2)  # (B, channels, T)
        columns = lengths  # of each text's signal, without padding
        depth = len(self.layers)
        for number, (layer, window) in enumerate(zip(self.layers, self.windows, strict=True), start=1):
            # kₗ = max(k_top, ⌈s (L − l) / L⌉), for a text of s words
            layers_left = depth - number
            k = ((lengths * layers_left + depth - 1) // depth).clamp(min=self.k_top)
            largest_k = max((vectors.shape[1] * layers_left + depth - 1) // depth, self.k_top)
            responses = convolve(layer, signal)
            pooled, columns = k_max(responses, columns + window - 1, k, largest_k)
            signal = pooled.tanh()
        return signal.flatten(1)


def conv_as_matmul(layer: nn.Conv1d, signal: Tensor) -> Tensor:
    """Compute `layer(signal)` as one batched matmul. torch's CPU convolution is slow with many small groups."""
    (window,) = layer.kernel_size
    texts = len(signal)
    padded = F.pad(signal.permute(1, 2, 0), (0, 0, window - 1, window - 1))  # texts last, so that copies run long
    windows = padded.unfold(1, padded.shape[1] - window + 1, 1).transpose(2, 3)  # (channels, window, columns, texts)
    filters = layer.weight.view(layer.groups, layer.out_channels // layer.groups, -1)
    responses = filters @ windows.reshape(layer.groups, filters.shape[2], -1)
    assert layer.bias is not None
    return responses.view(layer.out_channels, -1, texts).permute(2, 0, 1) + layer.bias[:, None]


def k_max(signal: Tensor, columns: Tensor, k: Tensor, widest: int) -> tuple[Tensor, Tensor]:
    """Keep the `k[b]` largest of the first `columns[b]` values of each channel, in their order.

    Maps (B, C, T) to (B, C, widest), with zeros after the kept values, and also returns how many each text kept.
    """
    signal = F.pad(signal, (0, max(widest - signal.shape[2], 0)))
    length = signal.shape[2]
    kept = torch.minimum(k, columns)
    with torch.no_grad():
        is_padding = torch.arange(length, device=signal.device) >= columns[:, None, None]
        is_unused = torch.arange(widest, device=signal.device) >= kept[:, None, None]
        # Unknown words cause ties. topk would settle them by the batch's width, and so change the values' order.
        ranking = signal.masked_fill(is_padding, -torch.inf).argsort(dim=2, descending=True, stable=True)
        positions = ranking[:, :, :widest].masked_fill(is_unused, length - 1).sort(dim=2).values
    return signal.gather(2, positions).masked_fill(is_unused, 0), kept
