"""One-versus-all hinge losses, as Caffe defines them."""

import torch
from torch import Tensor

from ical_ray.losses.base import Loss, Outputs, is_true_class


class Hinge(Loss):
    """Σⱼ max(0, 1 − tⱼfⱼ), for logits f (B, K), where t is +1 for a true class and −1 for the others."""

    power = 1

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        logits = outputs.logits
        margins = torch.where(is_true_class(logits, labels), logits, -logits)
        return (1 - margins).relu().pow(self.power).sum(dim=1)


class SquaredHinge(Hinge):
    """The hinge loss with each term squared. For multi-label data, this is Eq. 4 of the HCP supplement."""

    power = 2
