"""A backbone under a linear head."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HeadKind = Literal["linear", "bias-free", "normalised", "cosine"]
# Of features that are normalised. At length 1, the head's weights take far longer to grow to a useful size.
FEATURE_LENGTH = 10.0


class Backbone(nn.Module):
    """Maps a batch of B prepared inputs to features (B, width)."""

    width: int
    scoring_rows = 256  # a batch that fits in memory when there is no gradient to keep
    may_skip_parameters = False  # whether a pass may leave some without a gradient, which DDP must be told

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
    """An `adapter` starts as the identity. It gives a loss that acts on features something to move."""

    def __init__(self, backbone: Backbone, head: Head, adapter: bool = False, log_odds: bool = False) -> None:
        super().__init__()
        self.backbone, self.head, self.log_odds = backbone, head, log_odds
        self.adapter = nn.Parameter(torch.eye(backbone.width)) if adapter else None

    @property
    def scoring_rows(self) -> int:
        return self.backbone.scoring_rows

    def features(self, inputs: Any) -> Tensor:
        features = self.backbone(inputs)
        return features if self.adapter is None else features @ self.adapter

    def logits(self, features: Tensor) -> Tensor:
        """(B, K), as the loss meets them."""
        return self.head(features)

    def forward(self, inputs: Any) -> Tensor:
        """The class scores (B, K). Label sets that were trained through a softmax get its log-odds."""
        logits = self.logits(self.features(inputs))
        return softmax_log_odds(logits) if self.log_odds else logits


def softmax_log_odds(logits: Tensor) -> Tensor:
    """log(p / (1 − p)) for p = softmax(logits): each logit against all the others. It tells 1 − 1e-20 from 1."""
    total, (top, place) = logits.logsumexp(dim=-1, keepdim=True), logits.max(dim=-1, keepdim=True)
    of_the_top = top - logits.scatter(-1, place, -torch.inf).logsumexp(dim=-1, keepdim=True)
    return (logits - total - torch.log1p(-(logits - total).exp())).scatter(-1, place, of_the_top)
