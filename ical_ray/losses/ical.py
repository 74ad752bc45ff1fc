"""The Inter-Class Angular Loss."""

import torch
from torch import Tensor
from torch.nn import functional as F


def ical_penalty(weight: Tensor) -> Tensor:
    """Return the second term of Eq. 8 without λ: ‖(1/K) Σᵢ vᵢ‖², where vᵢ = wᵢ / ‖wᵢ‖.

    It equals the mean cosine over all K² pairs of class vectors (Eq. 2), at O(K) cost, and lies in [0, 1].

    Args:
        weight: (K, d), one class vector a row, as in `nn.Linear.weight`.

    Returns:
        A scalar, in float32 or wider whatever the weight's precision.
    """
    if weight.ndim != 2:
        raise ValueError(f"ical_penalty takes one class vector a row, (K, d), not {tuple(weight.shape)}")
    directions = F.normalize(weight.to(torch.promote_types(weight.dtype, torch.float32)), dim=1)
    return directions.mean(dim=0).square().sum()
