"""Maximising the minimal angles (Wang et al. 2020). Unlike ICAL it acts on the closest pairs, and costs O(K²)."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ical_ray.losses.base import Loss, Outputs, Setting, require_between
from ical_ray.losses.softmax import cross_entropy


class MMA(Loss):
    """Cross-entropy − weight · meanᵢ minⱼ≠ᵢ θᵢⱼ, in radians, over the class vectors (K, d)."""

    is_angular = True

    def __init__(self, setting: Setting, *, weight: float = 0.07) -> None:
        super().__init__(setting)
        require_between(0, math.inf, weight=weight)
        self.weight = weight

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        directions = F.normalize(outputs.class_vectors, dim=1)
        diagonal = torch.eye(len(directions), dtype=torch.bool, device=directions.device)
        cosines = (directions @ directions.T).masked_fill(diagonal, -1)
        smallest_angles = cosines.amax(dim=1).clamp(-0.99999, 0.99999).acos()
        return cross_entropy(outputs.logits, labels) - self.weight * smallest_angles.mean()
