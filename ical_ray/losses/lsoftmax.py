"""Large-margin softmax (Liu et al. 2016)."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ical_ray.losses.base import Loss, Outputs, Setting, is_true_class, require_between
from ical_ray.losses.softmax import cross_entropy


def psi(cosine: Tensor, m: int) -> Tensor:
    """Return ψ(θ) = (−1)ᵏ cos mθ − 2k, with k = ⌊mθ/π⌋.

    cos mθ is a Chebyshev polynomial of cos θ, so the gradient is finite at ±1, where arccos's is not.
    """
    previous = torch.ones_like(cosine)
    cos_m = cosine
    for _ in range(m - 1):
        previous, cos_m = cos_m, 2 * cosine * cos_m - previous
    theta = cosine.detach().clamp(-1, 1).acos()
    k = (m / math.pi * theta).floor().clamp(max=m - 1)
    sign = 1 - 2 * (k % 2)
    return sign * cos_m - 2 * k


class LSoftmax(Loss):
    """Cross-entropy in which the true class's logit is ‖w‖‖x‖ (β cos θ + ψ(θ)) / (1 + β).

    The margin is eased in: β = max(beta_min, beta_start · (1 + decay · t/T)^−power) at step t of T.
    """

    heads = ("bias-free", "normalised")
    default_margin = 2
    is_angular = True

    step: Tensor

    def __init__(
        self,
        setting: Setting,
        *,
        beta_start: float = 1000.0,
        beta_min: float = 5.0,
        decay: float = 0.6,
        power: float = 45.0,
    ) -> None:
        super().__init__(setting)
        require_between(0, math.inf, beta_start=beta_start, beta_min=beta_min, decay=decay, power=power)
        if setting.margin is None:
            raise ValueError("L-Softmax needs a margin")
        self.m = setting.margin
        self.beta_start = beta_start
        self.beta_min = beta_min
        self.decay = decay
        self.power = power
        self.register_buffer("step", torch.zeros((), dtype=torch.int64))  # a buffer, so that checkpoints hold it

    def beta(self) -> Tensor:
        annealed = self.beta_start * (1 + self.decay * self.step / self.setting.steps) ** -self.power
        return annealed.clamp(min=self.beta_min)

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        self.step += 1
        x = outputs.features
        w = outputs.class_vectors[labels]
        cosine = (F.normalize(x, dim=1) * F.normalize(w, dim=1)).sum(dim=1)
        beta = self.beta().to(cosine.dtype)
        true_logit = w.norm(dim=1) * x.norm(dim=1) * (beta * cosine + psi(cosine, self.m)) / (1 + beta)
        logits = torch.where(is_true_class(outputs.logits, labels), true_logit[:, None], outputs.logits)
        return cross_entropy(logits, labels)
