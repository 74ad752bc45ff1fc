"""Cross-entropy plus a pytorch-metric-learning term on the unit features (B, d) of one rank's rows."""

import math

import torch
from torch import Tensor

from ical_ray.losses.base import Loss, Outputs, Setting, require_between
from ical_ray.losses.softmax import cross_entropy


class _WithPairs(Loss):
    acts_on_features = True

    def __init__(self, setting: Setting, weight: float, gap: float) -> None:
        super().__init__(setting)
        require_between(0, math.inf, weight=weight, gap=gap)
        self.weight = weight

    def term(self, features: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, outputs: Outputs, labels: Tensor) -> Tensor:
        term = self.term(outputs.features, labels) if len(labels) > 1 else 0.0
        return cross_entropy(outputs.logits, labels) + self.weight * term


class Contrastive(_WithPairs):
    """The mean over all pairs of ½d² within a class, and of ½max(0, gap − d)² between classes."""

    def __init__(self, setting: Setting, *, weight: float = 0.1, gap: float = 1.0) -> None:
        from pytorch_metric_learning import losses, reducers

        super().__init__(setting, weight, gap)
        self.violations = losses.ContrastiveLoss(pos_margin=0, neg_margin=gap, reducer=reducers.DoNothingReducer())

    def term(self, features: Tensor, labels: Tensor) -> Tensor:
        violations = [torch.as_tensor(part["losses"]) for part in self.violations(features, labels).values()]
        sum_of_squares = sum(violation.square().sum() for violation in violations)
        ordered_pairs = len(labels) * (len(labels) - 1)
        return sum_of_squares / features.new_tensor(2 * ordered_pairs)


class Triplet(_WithPairs):
    """The mean of max(0, ‖a − p‖² − ‖a − n‖² + gap) over the semi-hard triplets."""

    def __init__(self, setting: Setting, *, weight: float = 0.1, gap: float = 0.2) -> None:
        from pytorch_metric_learning import distances, losses, miners

        super().__init__(setting, weight, gap)
        self.miner = miners.TripletMarginMiner(gap, "semihard", distance=distances.LpDistance(power=2))
        self.triplets = losses.TripletMarginLoss(gap, distance=distances.LpDistance(power=2))

    def term(self, features: Tensor, labels: Tensor) -> Tensor:
        return self.triplets(features, labels, self.miner(features, labels))
