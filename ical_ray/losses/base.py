"""What every loss is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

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

    # For label sets: whether a class's score is its softmax among the classes, rather than its own sigmoid,
    classes_compete = False
    # and whether each bias starts at its class's log-odds, so that the first steps need not go into learning those.
    starts_at_prior = False

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.setting = setting


def is_true_class(logits: Tensor, labels: Tensor) -> Tensor:
    """(B, K) booleans, which label sets are already."""
    return labels if labels.ndim == 2 else torch.arange(logits.shape[1], device=logits.device) == labels[:, None]


def require_between(low: float, high: float, **values: float) -> None:
    for name, value in values.items():
        if not low <= value <= high:
            raise ValueError(f"{name} must lie between {low:g} and {high:g}, not {value}")
