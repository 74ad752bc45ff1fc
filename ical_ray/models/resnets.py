"""Residual networks for small images: three stages, of which the second and third halve the size."""

from collections.abc import Iterator, Sequence

from torch import Tensor, nn

from ical_ray.models.limits import require_positive
from ical_ray.models.pixels import LayeredBackbone, Pixels, blocks_per_stage, conv, global_mean, norm_relu


class Residual(nn.Module):
    def __init__(self, branch: Sequence[nn.Module], shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch = nn.Sequential(*branch)
        self.shortcut = shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.shortcut(x)


def _blocks(stem: int, first_width: int, count: int) -> Iterator[tuple[int, int, int]]:
    """Yield each block's input width, output width and stride."""
    inputs = stem
    for stage in range(3):
        outputs = first_width * 2**stage
        for block in range(count):
            stride = 2 if stage > 0 and block == 0 else 1
            yield inputs, outputs, stride
            inputs = outputs


class PreActResNet(LayeredBackbone):
    """He et al. (2016b): normalisation and ReLU come before each convolution."""

    def __init__(self, pixels: Pixels, *, depth: int = 110, bottleneck: bool = False) -> None:
        layers: list[nn.Module] = [conv(pixels.channels, 16, 3)]
        count = blocks_per_stage(depth, outside=2, layers_per_block=3 if bottleneck else 2)
        first_width = 64 if bottleneck else 16
        for inputs, outputs, stride in _blocks(16, first_width, count):
            if bottleneck:
                inner = outputs // 4
                convs = [conv(inputs, inner, 1), conv(inner, inner, 3, stride), conv(inner, outputs, 1)]
            else:
                convs = [conv(inputs, outputs, 3, stride), conv(outputs, outputs, 3)]
            branch: list[nn.Module] = []
            for layer in convs:
                branch += [norm_relu(layer.in_channels), layer]
            shortcut = conv(inputs, outputs, 1, stride) if inputs != outputs else None
            layers.append(Residual(branch, shortcut))
        super().__init__(pixels, [*layers, norm_relu(outputs), global_mean()], outputs)


class WideResNet(LayeredBackbone):
    """Zagoruyko and Komodakis (2016). Where the shape changes, the shortcut too reads the activated input."""

    def __init__(self, pixels: Pixels, *, depth: int = 28, width: int = 10, dropout: float = 0.0) -> None:
        require_positive(width=width)
        layers: list[nn.Module] = [conv(pixels.channels, 16, 3)]
        count = blocks_per_stage(depth, outside=4, layers_per_block=2)
        for inputs, outputs, stride in _blocks(16, 16 * width, count):
            branch = [
                conv(inputs, outputs, 3, stride),
                norm_relu(outputs),
                nn.Dropout(dropout),
                conv(outputs, outputs, 3),
            ]
            if inputs == outputs:
                layers.append(Residual([norm_relu(inputs), *branch]))
            else:
                layers += [norm_relu(inputs), Residual(branch, conv(inputs, outputs, 1, stride))]
        super().__init__(pixels, [*layers, norm_relu(outputs), global_mean()], outputs)


class ResNeXt(LayeredBackbone):
    """Xie et al. (2017): bottlenecks whose 3 × 3 convolution runs in groups."""

    def __init__(self, pixels: Pixels, *, depth: int = 29, groups: int = 8, group_width: int = 64) -> None:
        require_positive(groups=groups, group_width=group_width)
        layers: list[nn.Module] = [conv(pixels.channels, 64, 3), norm_relu(64)]
        count = blocks_per_stage(depth, outside=2, layers_per_block=3)
        for inputs, outputs, stride in _blocks(64, 256, count):
            inner = groups * group_width * outputs // 256
            branch = [
                conv(inputs, inner, 1),
                norm_relu(inner),
                conv(inner, inner, 3, stride, groups),
                norm_relu(inner),
                conv(inner, outputs, 1),
                nn.BatchNorm2d(outputs),
            ]
            shortcut = None
            if inputs != outputs:
                shortcut = nn.Sequential(conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))
            layers += [Residual(branch, shortcut), nn.ReLU(inplace=True)]
        super().__init__(pixels, [*layers, global_mean()], outputs)
