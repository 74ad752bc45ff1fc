"""A backbone under a linear head."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HeadKind = Literal["linear", "bias-free", "normalised", "cosine"]


class Backbone(nn.Module):
    """Maps a batch of B prepared inputs to features (B, width)."""

    width: int
    scoring_rows = 256  # a batch that fits in memory when there is no gradient to keep

    def unresized(self, inputs: Tensor) -> Tensor:
        """The features of images at the size that they have, which `forward` may change."""
        return self(inputs)


class CachedFeatures(Backbone):
    """Stands in for a frozen backbone, whose features are the inputs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, features: Tensor) -> Tensor:
        return features


class Head(nn.Linear):
    """Logits Wx + b; or without b; or also with unit rows; or also with features of length `scale`.

    It starts random, where Kim's starts at zero: a zero class vector has no direction, so ICAL would be undefined.
    """

    def __init__(self, width: int, classes: int, kind: HeadKind = "linear", scale: float = 30.0) -> None:
        super().__init__(width, classes, bias=kind == "linear")
        self.kind, self.scale = kind, scale

    @property
    def class_vectors(self) -> Tensor:
        """(K, d): the rows as they meet the features."""
        return F.normalize(self.weight, dim=1) if self.kind in ("normalised", "cosine") else self.weight

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            features = features.to(self.weight.dtype)
            if self.kind == "cosine":
                features = self.scale * F.normalize(features, dim=-1)
            return F.linear(features, self.class_vectors, self.bias)


class Classifier(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    @property
    def scoring_rows(self) -> int:
        return self.backbone.scoring_rows

    def features(self, inputs: Any) -> Tensor:
        return self.backbone(inputs)

    def logits(self, features: Tensor) -> Tensor:
        """(B, K), as the loss meets them."""
        return self.head(features)

    def forward(self, inputs: Any) -> Tensor:
        """The class scores (B, K)."""
        return self.logits(self.features(inputs))
