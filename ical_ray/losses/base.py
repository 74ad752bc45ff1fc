"""What every loss is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Setting:
    """The run that a loss is built for."""

    classes: int
    width: int  # of the features
    steps: int  # in the whole run
    margin: int | None = None  # L-Softmax's m
    scale: float = 1.0  # of a cosine head's logits
    sum_over_ranks: Callable[[Tensor], Tensor] = lambda tensor: tensor


@dataclass(frozen=True)
class Outputs:
    """A classifier's work on B rows of K classes, in float32 or wider. B may be 0."""

    features: Tensor  # (B, d)
    logits: Tensor  # (B, K)
    class_vectors: Tensor  # (K, d)


class Loss(nn.Module):
    """Called as `loss(outputs, labels)`, in training only. Returns each row's loss, (B,)."""

    heads: ClassVar[tuple[str, ...]] = ()  # the kinds of `model.head` that it needs, the default first; or any
    default_margin: ClassVar[int | None] = None  # if it takes `loss.margin`
    acts_on_features = False  # whether its own term has no gradient for the head
    is_angular = False  # whether it is about the angles between class vectors, which its report then leads with
    # Multi-label: whether a class's score is its softmax among the classes, rather than its own sigmoid.
    classes_compete = False
    # Multi-label: whether each bias starts at its class's log-odds, so that the first steps need not learn those.
    starts_at_prior = False

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.setting = setting


def is_true_class(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the labels as booleans (B, K), which multi-label targets are already."""
    return labels if labels.ndim == 2 else torch.arange(logits.shape[1], device=logits.device) == labels[:, None]


def require_between(low: float, high: float, **values: float) -> None:
    for name, value in values.items():
        if not low <= value <= high:
            raise ValueError(f"{name} must lie between {low:g} and {high:g}, not {value}")
