"""The plain networks of Liu et al. (2016), on which the ICAL paper's Table 5 compares losses."""

from collections.abc import Sequence

from torch import nn

from ical_ray.models.limits import require_positive
from ical_ray.models.pixels import LayeredBackbone, Pixels, conv


class LSoftmaxNet(LayeredBackbone):
    """A stem, a stage of four convolutions and a pool for each width, and a hidden layer. Each has BN and PReLU."""

    def __init__(self, pixels: Pixels, *, widths: Sequence[int] = (64, 96, 128), hidden: int = 256) -> None:
        require_positive(widths=widths, hidden=hidden)

        def unit(inputs: int, outputs: int) -> list[nn.Module]:
            return [conv(inputs, outputs, 3), nn.BatchNorm2d(outputs), nn.PReLU(outputs)]

        layers = unit(pixels.channels, widths[0])
        channels = widths[0]
        for width in widths:
            for _ in range(4):
                layers += unit(channels, width)
                channels = width
            layers.append(nn.MaxPool2d(2))
        shrinkage = 2 ** len(widths)
        flat = channels * (pixels.height // shrinkage) * (pixels.width // shrinkage)
        if not flat:
            raise ValueError(f"{len(widths)} widths halve images of {pixels.height} × {pixels.width} to nothing")
        layers += [nn.Flatten(), nn.Linear(flat, hidden, bias=False), nn.BatchNorm1d(hidden), nn.PReLU(hidden)]
        super().__init__(pixels, layers, hidden)
