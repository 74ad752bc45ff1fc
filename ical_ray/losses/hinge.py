"""One-versus-all hinge losses, as Caffe defines them."""

import torch
from torch import Tensor

from ical_ray.losses.base import Loss, Outputs, is_true_class


class Hinge(Loss):
    """Σⱼ max(0, 1 − tⱼfⱼ), for logits f (B, K), where t is +1 for a true class and −1 for the others."""

    power = 1

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        f = outputs.logits
        return (1 - torch.where(is_true_class(f, labels), f, -f)).relu().pow(self.power).sum(dim=1)


class SquaredHinge(Hinge):
    """For label sets, this is Eq. 4 of the HCP supplement."""

    power = 2
