"""A network for tiny images that trains in seconds."""

from torch import nn

from ical_ray.models.limits import require_positive
from ical_ray.models.pixels import LayeredBackbone, Pixels


class SmallCNN(LayeredBackbone):
    """Two convolutions, pooled to 4 × 4, and one hidden layer."""

    def __init__(self, pixels: Pixels, *, maps: int = 16, hidden: int = 64, dropout: float = 0.2) -> None:
        require_positive(maps=maps, hidden=hidden)
        layers = [
            nn.Conv2d(pixels.channels, maps, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(maps, 2 * maps, 3, padding=1),
            nn.ReLU(),
            nn.AdaptiveMaxPool2d(4),
            nn.Flatten(),
            nn.Dropout(dropout),
            nn.Linear(2 * maps * 4 * 4, hidden),
            nn.ReLU(),
        ]
        super().__init__(pixels, layers, hidden)
