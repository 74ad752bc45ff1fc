"""Softmax cross-entropy, the loss that every other is measured against."""

from torch import Tensor
from torch.nn import functional as F

from ical_ray.losses.base import Loss, Outputs, Setting, require_between


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Return Eq. 1's Lᵢ = −log softmax(fᵢ)[yᵢ], for logits f (B, K) and labels y (B,)."""
    return F.cross_entropy(logits, labels, reduction="none")


class Softmax(Loss):
    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        return cross_entropy(outputs.logits, labels)


class LabelSmoothing(Loss):
    """Cross-entropy against a target that spreads `smoothing` evenly over all K classes."""

    def __init__(self, setting: Setting, *, smoothing: float = 0.1) -> None:
        super().__init__(setting)
        require_between(0, 1, smoothing=smoothing)
        self.smoothing = smoothing

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs.logits, labels, reduction="none", label_smoothing=self.smoothing)
