"""DenseNet-BC of Huang et al. (2017)."""

import torch
from torch import Tensor, nn

from ical_ray.models.limits import require_positive
from ical_ray.models.pixels import LayeredBackbone, Pixels, blocks_per_stage, conv, global_mean, norm_relu


class _DenseLayer(nn.Sequential):
    """Concatenates its output to its input, as further channels."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, super().forward(x)], dim=1)


class DenseNet(LayeredBackbone):
    """Three dense blocks of bottleneck layers, with a transition that halves the channels and the size between them."""

    def __init__(self, pixels: Pixels, *, depth: int = 100, growth: int = 12, dropout: float = 0.0) -> None:
        require_positive(growth=growth)

        def unit(inputs: int, outputs: int, size: int) -> list[nn.Module]:
            return [norm_relu(inputs), conv(inputs, outputs, size), nn.Dropout(dropout)]

        width = 2 * growth
        layers: list[nn.Module] = [conv(pixels.channels, width, 3)]
        for stage in range(3):
            if stage:
                layers += [*unit(width, width // 2, 1), nn.AvgPool2d(2)]
                width //= 2
            for _ in range(blocks_per_stage(depth, outside=4, layers_per_block=2)):
                layers.append(_DenseLayer(*unit(width, 4 * growth, 1), *unit(4 * growth, growth, 3)))
                width += growth
        super().__init__(pixels, [*layers, norm_relu(width), global_mean()], width)
