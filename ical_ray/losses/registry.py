"""`loss.name` → the loss. A factory takes a `Setting`, and its keyword-only parameters are its `loss.args`."""

from functools import cache

from ical_ray.factories import factory_called, is_own
from ical_ray.losses.base import Loss
from ical_ray.losses.centre import Centre
from ical_ray.losses.cosine_margins import ArcFace, CosFace
from ical_ray.losses.hinge import Hinge, SquaredHinge
from ical_ray.losses.lsoftmax import LSoftmax
from ical_ray.losses.mma import MMA
from ical_ray.losses.multi_label import (
    Asymmetric,
    BinaryCrossEntropy,
    CrossEntropy,
    LabelWise,
    PairwiseRanking,
    Squared,
)
from ical_ray.losses.own import OwnLoss
from ical_ray.losses.pairs import Contrastive, Triplet
from ical_ray.losses.softmax import LabelSmoothing, Softmax

_SINGLE_LABEL: dict[str, type[Loss]] = {
    "softmax": Softmax,
    "ical": Softmax,  # the ICAL term can join any loss, so the learner adds it; this name only sets a default λ
    "lsoftmax": LSoftmax,
    "hinge": Hinge,
    "squared-hinge": SquaredHinge,
    "centre": Centre,
    "contrastive": Contrastive,
    "triplet": Triplet,
    "mma": MMA,
    "cosface": CosFace,
    "arcface": ArcFace,
    "label-smoothing": LabelSmoothing,
}
_MULTI_LABEL: dict[str, type[Loss]] = {
    "binary-cross-entropy": BinaryCrossEntropy,
    "ical": BinaryCrossEntropy,
    "asymmetric": Asymmetric,
    "squared": Squared,
    "cross-entropy": CrossEntropy,
    "hinge": Hinge,
    "squared-hinge": SquaredHinge,
    "label-wise": LabelWise,
    "pairwise-ranking": PairwiseRanking,
}
LOSSES = {"single-label": _SINGLE_LABEL, "multi-label": _MULTI_LABEL}


def loss_of(name: str, task: str) -> type[Loss]:
    """Return the loss of this name for single-label or multi-label data."""
    if not is_own(name):
        return LOSSES[task][name]
    factory = factory_called(name)
    classes_compete = bool(getattr(factory, "classes_compete", False))
    starts_at_prior = task == "multi-label" and bool(getattr(factory, "starts_at_prior", False))
    return _users_loss(name, classes_compete, starts_at_prior)


@cache  # jobs are compared by their losses
def _users_loss(name: str, classes_compete: bool, starts_at_prior: bool) -> type[Loss]:
    traits = {"name": name, "classes_compete": classes_compete, "starts_at_prior": starts_at_prior}
    return type(name, (OwnLoss,), traits)
