"""Margins on a cosine head, whose logits (B, K) are s · cos θ."""

import math

import torch
from torch import Tensor

from ical_ray.losses.base import Loss, Outputs, Setting, is_true_class, require_between
from ical_ray.losses.softmax import cross_entropy


class CosFace(Loss):
    """Wang et al. (2018): the true class gets s (cos θ − m)."""

    heads = ("cosine",)
    is_angular = True

    def __init__(self, setting: Setting, *, m: float = 0.35) -> None:
        super().__init__(setting)
        require_between(0, 1, m=m)
        self.m = m

    def with_margin(self, cosine: Tensor) -> Tensor:
        return cosine - self.m

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        logits = outputs.logits
        scale = self.setting.scale
        true_cosine = logits.gather(1, labels[:, None]) / scale
        true_logit = scale * self.with_margin(true_cosine)
        logits = torch.where(is_true_class(logits, labels), true_logit, logits)
        return cross_entropy(logits, labels)


class ArcFace(CosFace):
    """Deng et al. (2019): the true class gets s cos(θ + m), with m in radians."""

    def __init__(self, setting: Setting, *, m: float = 0.5) -> None:
        super().__init__(setting, m=m)

    def with_margin(self, cosine: Tensor) -> Tensor:
        theta = cosine.clamp(-1 + 1e-6, 1 - 1e-6).acos()  # arccos has no finite gradient at ±1
        # Past π the cosine rises again, and would reward a worse angle.
        return torch.where(theta + self.m <= math.pi, (theta + self.m).cos(), cosine - self.m * math.sin(self.m))
