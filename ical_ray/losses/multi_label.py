"""Multi-label losses. The equations are those of the HCP supplement.

Logits f are (B, K). Labels y are (B, K) booleans; C₊ holds a row's labels, and C₋ the other classes.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ical_ray.losses.base import Loss, Outputs, Setting, require_between


def label_shares(labels: Tensor, like: Tensor) -> Tensor:
    """Return p̂ = y / ‖y‖₁, and zero for a row without a label."""
    return F.normalize(labels.to(like.dtype), p=1, dim=1)


class Squared(Loss):
    """Σⱼ (pⱼ − p̂ⱼ)², where p = softmax(f). A row without a label has no p̂, and counts for nothing."""

    classes_compete = True

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        errors = outputs.logits.softmax(dim=1) - label_shares(labels, outputs.logits)
        return errors.square().sum(dim=1) * labels.any(dim=1)


class CrossEntropy(Loss):
    """Eq. 2: −Σⱼ p̂ⱼ log pⱼ."""

    classes_compete = True

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        f = outputs.logits
        return -(label_shares(labels, f) * f.log_softmax(dim=1)).sum(dim=1)


class PairwiseRanking(Loss):
    """Eq. 3: the sum over j in C₊ and k in C₋ of max(0, 1 − fⱼ + fₖ). It costs O(K²)."""

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        f = outputs.logits
        is_pair = labels[:, :, None] & ~labels[:, None, :]
        violations = (1 - f[:, :, None] + f[:, None, :]).relu()
        return (violations * is_pair).sum(dim=(1, 2))


class LabelWise(Loss):
    """Eq. 6: a softmax over two outputs for each class.

    That softmax is the sigmoid of their difference, so the head has one output for each class, which stands for the
    difference. Pooling the two outputs apart would mix two hypotheses.
    """

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        f = outputs.logits
        return -F.logsigmoid(torch.where(labels, f, -f)).sum(dim=1)


class BinaryCrossEntropy(LabelWise):
    """The same sum, with each class's bias starting at its prior log-odds."""

    starts_at_prior = True


class Asymmetric(Loss):
    """Ben-Baruch et al. (2020): −Σ₊ (1 − p)^γ₊ log p − Σ₋ q^γ₋ log(1 − q), where p = σ(f) and q = max(p − shift, 0)."""

    starts_at_prior = True

    def __init__(
        self, setting: Setting, *, gamma_positive: float = 0.0, gamma_negative: float = 4.0, shift: float = 0.05
    ) -> None:
        super().__init__(setting)
        require_between(0, math.inf, gamma_positive=gamma_positive, gamma_negative=gamma_negative)
        require_between(0, 0.5, shift=shift)
        self.gamma_positive = gamma_positive
        self.gamma_negative = gamma_negative
        self.shift = shift

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        f = outputs.logits
        # Short of 0 and 1, where a power's slope or a logarithm is infinite.
        q = (f.sigmoid() - self.shift).clamp(1e-30, 1 - 1e-7)
        positive = (self.gamma_positive * F.logsigmoid(-f)).exp() * F.logsigmoid(f)
        negative = q**self.gamma_negative * torch.log1p(-q)
        return -torch.where(labels, positive, negative).sum(dim=1)
