"""The Dynamic Convolutional Neural Network of Kalchbrenner, Grefenstette and Blunsom (2014)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.dropout import Dropout
from ical_ray.models.length_groups import encode_by_length
from ical_ray.models.limits import require_positive
from ical_ray.models.words import TextBackbone, Words, WordTable, lengths_of


class DCNN(TextBackbone):
    """Layers of wide convolution, folding, k-max pooling, bias and tanh. Each text's k follows its own length.

    The authors' filters `span` two rows of the word vectors, which suits vectors that are learnt for the task. Those of
    Kim span a whole vector, and so can read pretrained ones, in which no single row means anything.
    """

    def __init__(
        self,
        words: Words,
        *,
        span: Literal["rows", "vector"] = "rows",
        dim: int | None = None,
        windows: Sequence[int] = (7, 5),
        maps: Sequence[int] = (6, 14),
        k_top: int = 4,
        dropout: float = 0.5,
        input_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        require_positive(dim=dim, windows=windows, maps=maps, k_top=k_top)
        if len(windows) != len(maps):
            raise ValueError("windows and maps need one entry each for every layer")
        self.words = WordTable(words, dim, default_dim=48 if span == "rows" else 300, spread=0.25)
        self.input_dropout = Dropout(input_dropout)
        make_layers = _row_layers if span == "rows" else _vector_layers
        self.layers = nn.ModuleList(make_layers(self.words.dim, windows, maps))
        self.windows = tuple(windows)
        self.k_top = k_top
        self.dropout = nn.Dropout(dropout)
        self.width = cast(nn.Conv1d, self.layers[-1]).out_channels * k_top

    def plain_forward(self, tokens: Tensor) -> Tensor:
        vectors = self.input_dropout(self.words(tokens))
        return self.dropout(self._encode(nn.Conv1d.forward, vectors, lengths_of(tokens)))

    def fast_forward(self, tokens: Tensor) -> Tensor:
        vectors = self.input_dropout(self.words(tokens))
        return self.dropout(encode_by_length(partial(self._encode, conv_as_matmul), vectors, lengths_of(tokens)))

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


def _row_layers(rows: int, windows: Sequence[int], maps: Sequence[int]) -> list[nn.Conv1d]:
    """Every row of the word vectors has filters of its own, and folding adds neighbouring rows.

    A convolution whose groups span two rows does both. Its bias may come before the pooling, whose choice it cannot
    change.
    """
    if rows % 2 ** len(windows):
        raise ValueError(f"each of {len(windows)} layers halves the word vectors, which {rows} numbers do not allow")
    layers = []
    for window, maps_in, maps_out in zip(windows, (1, *maps), maps, strict=False):
        rows //= 2
        layers.append(nn.Conv1d(2 * rows * maps_in, rows * maps_out, window, padding=window - 1, groups=rows))
    return layers


def _vector_layers(dim: int, windows: Sequence[int], maps: Sequence[int]) -> list[nn.Conv1d]:
    """Each map has one row, as if all had been folded into it."""
    sizes = zip(windows, (dim, *maps), maps, strict=False)
    return [nn.Conv1d(maps_in, maps_out, window, padding=window - 1) for window, maps_in, maps_out in sizes]


def conv_as_matmul(layer: nn.Conv1d, signal: Tensor) -> Tensor:
    """Compute `layer(signal)` as one matmul. torch's CPU convolution is slow with many groups, or changing shapes."""
    if layer.groups == 1:
        return _dense_conv(layer, signal)
    (window,) = layer.kernel_size
    texts = len(signal)
    padded = F.pad(signal.permute(1, 2, 0), (0, 0, window - 1, window - 1))  # texts last, so that copies run long
    windows = padded.unfold(1, padded.shape[1] - window + 1, 1).transpose(2, 3)  # (channels, window, columns, texts)
    filters = layer.weight.view(layer.groups, layer.out_channels // layer.groups, -1)
    responses = filters @ windows.reshape(layer.groups, filters.shape[2], -1)
    assert layer.bias is not None
    return responses.view(layer.out_channels, -1, texts).permute(2, 0, 1) + layer.bias[:, None]


def _dense_conv(layer: nn.Conv1d, signal: Tensor) -> Tensor:
    """Each column meets every tap at once, and a tap's responses are then shifted to its windows."""
    maps, _, window = layer.weight.shape
    taps = layer.weight.permute(2, 0, 1).flatten(0, 1)
    products = F.linear(signal.transpose(1, 2), taps).split(maps, dim=2)  # (B, T, maps) for each tap
    shifted = (F.pad(product, (0, 0, window - 1 - tap, tap)) for tap, product in enumerate(products))
    assert layer.bias is not None
    return sum(shifted, layer.bias).transpose(1, 2)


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
