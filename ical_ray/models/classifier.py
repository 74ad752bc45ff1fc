"""A backbone under a linear head."""

from torch import Tensor, nn


class Backbone(nn.Module):
    """Maps a batch of B prepared inputs to features (B, width)."""

    width: int


class Classifier(nn.Module):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        # Random, where Kim starts at zero: a zero class vector has no direction, so ICAL would be undefined.
        self.head = nn.Linear(backbone.width, classes)

    @property
    def class_vectors(self) -> Tensor:
        """(K, d): the rows between which ICAL widens the angles."""
        return self.head.weight

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.backbone(inputs))
