"""The tree and gated pooling network of Lee, Gallagher and Tu (2016), without deep supervision. An approximation."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.limits import require_positive
from ical_ray.models.pixels import LayeredBackbone, Pixels, conv, global_mean, norm_relu


def _filter_windows(x: Tensor, mask: Tensor) -> Tensor:
    """Convolve every channel with one 3 × 3 mask, at stride 2."""
    channels = x.shape[1]
    return F.conv2d(x, mask.expand(channels, 1, 3, 3), stride=2, padding=1, groups=channels)


class TreePool(nn.Module):
    """Two learnt pooling filters, mixed in each window by σ(ω · window)."""

    def __init__(self) -> None:
        super().__init__()
        self.leaves = nn.Parameter((1 + 0.5 * torch.randn(2, 3, 3)) / 9)
        self.gate = nn.Parameter(torch.randn(3, 3) / 9)

    def forward(self, x: Tensor) -> Tensor:
        left, right = (_filter_windows(x, leaf) for leaf in self.leaves)
        gate = _filter_windows(x, self.gate)
        return right + gate.sigmoid() * (left - right)


class GatedPool(nn.Module):
    """Max and mean, mixed in each window by σ(ω · window)."""

    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Parameter(torch.randn(3, 3) / 9)

    def forward(self, x: Tensor) -> Tensor:
        largest = F.max_pool2d(x, 3, 2, padding=1)
        mean = F.avg_pool2d(x, 3, 2, padding=1)
        gate = _filter_windows(x, self.gate)
        return mean + gate.sigmoid() * (largest - mean)


class GenPool(LayeredBackbone):
    """Three stages of two 3 × 3 convolutions and a 1 × 1. Batch normalisation stands in for the deep supervision."""

    def __init__(self, pixels: Pixels, *, widths: Sequence[int] = (128, 192, 256), dropout: float = 0.5) -> None:
        require_positive(widths=widths)
        if len(widths) != 3:
            raise ValueError("widths needs three entries")
        endings: list[list[nn.Module]] = [
            [TreePool(), nn.Dropout(dropout)],
            [GatedPool(), nn.Dropout(dropout)],
            [global_mean()],
        ]
        layers: list[nn.Module] = []
        channels = pixels.channels
        for width, ending in zip(widths, endings, strict=True):
            layers += [conv(channels, width, 3), norm_relu(width)]
            layers += [conv(width, width, 3), norm_relu(width)]
            layers += [conv(width, width, 1), norm_relu(width)]
            layers += ending
            channels = width
        super().__init__(pixels, layers, widths[-1])
