"""A network for tiny images that trains in seconds."""

from torch import Tensor, nn

from ical_ray.models.classifier import Backbone
from ical_ray.models.limits import require_positive
from ical_ray.models.pixels import Pixels, Standardise


class SmallCNN(Backbone):
    """Two convolutions, pooled to 4 × 4, and one hidden layer."""

    def __init__(self, pixels: Pixels, *, maps: int = 16, hidden: int = 64, dropout: float = 0.2) -> None:
        super().__init__()
        require_positive(maps=maps, hidden=hidden)
        self.width = hidden
        self.layers = nn.Sequential(
            Standardise(pixels),
            nn.Conv2d(pixels.channels, maps, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(maps, 2 * maps, 3, padding=1),
            nn.ReLU(),
            nn.AdaptiveMaxPool2d(4),
            nn.Flatten(),
            nn.Dropout(dropout),
            nn.Linear(2 * maps * 4 * 4, hidden),
            nn.ReLU(),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)
