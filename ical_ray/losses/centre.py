"""Centre loss (Wen et al. 2016)."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ical_ray.losses.base import Loss, Outputs, Setting, require_between
from ical_ray.losses.softmax import cross_entropy


class Centre(Loss):
    """Cross-entropy + weight · ½‖x − c_y‖², for features x (B, d) and centres c (K, d).

    No optimiser moves the centres. Each step, cⱼ ← cⱼ − rate · Σ_{y=j}(cⱼ − x) / (1 + nⱼ) over the global batch.
    """

    acts_on_features = True

    centres: Tensor

    def __init__(self, setting: Setting, *, weight: float = 0.003, rate: float = 0.5) -> None:
        super().__init__(setting)
        require_between(0, math.inf, weight=weight)
        require_between(0, 1, rate=rate)
        self.weight = weight
        self.rate = rate
        self.register_buffer("centres", torch.zeros(setting.classes, setting.width))

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        offsets = self.centres[labels] - outputs.features
        with torch.no_grad():
            # A last column of ones counts each class's rows in the same exchange.
            totals = F.pad(torch.zeros_like(self.centres), (0, 1))
            totals.index_add_(0, labels, F.pad(offsets, (0, 1), value=1))
            totals = self.setting.sum_over_ranks(totals)
            offset_sums = totals[:, :-1]
            class_rows = totals[:, -1:]
            self.centres -= self.rate * offset_sums / (1 + class_rows)
        return cross_entropy(outputs.logits, labels) + self.weight / 2 * offsets.square().sum(dim=1)
