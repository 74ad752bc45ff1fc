"""Softmax cross-entropy, the loss that every other is measured against."""

from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.losses.base import Outputs


class Softmax(nn.Module):
    """Eq. 1: Σᵢ −log softmax(fᵢ)[yᵢ], for logits f (B, K) and labels y (B,)."""

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs.logits, labels, reduction="sum")
