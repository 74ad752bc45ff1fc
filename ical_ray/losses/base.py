"""What every loss is given, and what it gives back."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Outputs:
    """A classifier's work on B rows of K classes.

    A loss is a module called as `loss(outputs, labels)`. It returns the *sum* over the rows, so that ranks with
    unequal shares of a batch add up to the batch's loss.
    """

    features: Tensor  # (B, d)
    logits: Tensor  # (B, K)
    class_vectors: Tensor  # (K, d)
