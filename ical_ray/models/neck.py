"""The layers between a frozen backbone's features and the head."""

import torch
from torch import Tensor, nn

from ical_ray.models.classifier import FEATURE_LENGTH
from ical_ray.models.dropout import Dropout


class FeatureScaler(nn.Module):
    """Gives each feature zero mean and unit variance over the training rows, and then each row one length.

    Most encoders put all inputs in a narrow cone, and a head is slow to learn the small differences within it.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def forward(self, features: Tensor) -> Tensor:
        standardised = (features - self.mean).div_(self.std)
        lengths = torch.linalg.vector_norm(standardised, dim=-1, keepdim=True)
        # A row's usual length is √width. One that is far shorter holds only rounding, which must not be enlarged.
        return standardised * (FEATURE_LENGTH / lengths.clamp(min=1.0))


class Neck(nn.Module):
    """Standardises the features, and passes them through a hidden layer. Either part may be left out."""

    def __init__(self, width: int, standardise: bool, hidden: int, dropout: float) -> None:
        super().__init__()
        self.scaler = FeatureScaler(width) if standardise else nn.Identity()
        self.layers = nn.Sequential(Dropout(dropout))
        if hidden:
            self.layers.extend([nn.Linear(width, hidden), nn.GELU(), Dropout(dropout)])
        self.width = hidden or width

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(self.scaler(features))
