"""A 3 × 3 convolution with a fifth of the multiplications, by Winograd's algorithm (Lavin and Gray 2016).

Along one axis, m outputs of a filter g of three taps are Aᵀ[(G g) · (Bᵀ d)] for m + 2 inputs d, where A, G and B
evaluate and interpolate polynomials at m + 2 points. A small map's tiles all go into one matrix for each of the three.
So the convolution is a few matrix products, and autograd finds the gradients, with the same saving.
"""

import math
from functools import cache

import torch
from torch import Tensor, nn

# With infinity, these serve seven outputs. In float32, a result is then off by about 3 in 100,000 of a typical one.
POINTS = (0.0, 1.0, -1.0, 2.0, -0.5, -2.0, 0.5, 4.0)
TILE = len(POINTS) - 1
# Elsewhere, the transforms cost more than they save.
MAP_SIDES = range(4, 17)
CHANNELS = range(32, 257)
MIN_IMAGES = 64


class Conv3x3(nn.Conv2d):
    """A padded convolution of stride 1 without bias. With `winograd`, it trains by that algorithm where it pays."""

    winograd = False

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        if self.winograd and self.training and _pays(input, self.weight):
            return convolve(input, self.weight)
        return super().forward(input)


def suits_this_processor() -> bool:
    """Whether it has AVX2 and no more. Wider registers speed the direct convolution, and not the transforms."""
    return torch.backends.cpu.get_cpu_capability() == "AVX2"


def _pays(maps: Tensor, weight: Tensor) -> bool:
    if not maps.is_cpu or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling():
        return False
    are_channels_right = all(channels in CHANNELS for channels in weight.shape[:2])
    return are_channels_right and len(maps) >= MIN_IMAGES and all(side in MAP_SIDES for side in maps.shape[2:])


def convolve(maps: Tensor, weight: Tensor) -> Tensor:
    """Compute `F.conv2d(maps, weight, padding=1)`, with the result channels-last in memory."""
    height, width = maps.shape[2:]
    row_input, row_filter, row_output = _transforms(height, maps.dtype)
    column_input, column_filter, column_output = _transforms(width, maps.dtype)
    spectra = _along_both_axes(row_input, column_input, maps.permute(2, 3, 0, 1))  # (rows, columns, images, inputs)
    filters = _along_both_axes(row_filter, column_filter, weight.permute(2, 3, 1, 0))
    responses = _along_both_axes(row_output, column_output, spectra @ filters)
    return responses.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)


def _along_both_axes(of_rows: Tensor, of_columns: Tensor, values: Tensor) -> Tensor:
    """Multiply the first axis of `values` by one matrix, and the second by the other."""
    rows, columns, *rest = values.shape
    values = torch.bmm(of_columns.expand(rows, -1, -1), values.reshape(rows, columns, -1))
    return (of_rows @ values.flatten(1)).view(len(of_rows), len(of_columns), *rest)


@cache
def _transforms(length: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Return Bᵀ (P, length), G (P, 3) and Aᵀ (length, P) for a whole axis, whose tiles have P points in all."""
    of_inputs, of_filters, of_outputs = [], [], []
    padded_inputs = torch.eye(length + 2, dtype=torch.float64)[:, 1:-1]
    for tile in torch.arange(length).tensor_split(math.ceil(length / TILE)):
        points = len(tile) + 2
        of_inputs.append(_powers(points, points).inverse().T @ padded_inputs[tile[0] : tile[0] + points])
        of_filters.append(_powers(points, 3))
        of_outputs.append(_powers(points, len(tile)).T)
    return torch.cat(of_inputs).to(dtype), torch.cat(of_filters).to(dtype), torch.block_diag(*of_outputs).to(dtype)


def _powers(points: int, terms: int) -> Tensor:
    """Return the matrix that evaluates a polynomial of so many terms at so many points, the last of them infinity."""
    finite = torch.tensor(POINTS[: points - 1], dtype=torch.float64)[:, None] ** torch.arange(terms)
    return torch.cat([finite, torch.eye(terms, dtype=torch.float64)[-1:]])
