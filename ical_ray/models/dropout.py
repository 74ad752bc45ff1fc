"""Dropout that is six times as fast as torch's on a CPU, where torch draws a double for each element.

It draws other masks than torch's. So the word networks keep torch's wherever a run of format 1 has dropout, and such a
run resumes with the same masks.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LEVELS = 2**16  # so the probability is met within 1 in 100,000


def dropout(values: Tensor, probability: float) -> Tensor:
    """Compute `F.dropout` in training. On a CPU, each element gets 16 bits from torch's generator."""
    dropped_levels = round(probability * _LEVELS)
    if not values.is_cpu or dropped_levels in (0, _LEVELS) or torch.compiler.is_compiling():
        return F.dropout(values, probability)
    count = values.numel()
    bits = torch.empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[:count].view(values.shape).float()
    is_kept = draws.ge_(dropped_levels - _LEVELS // 2)
    return values * is_kept.mul_(_LEVELS / (_LEVELS - dropped_levels)).to(values.dtype)


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


def replace_dropouts(network: nn.Module) -> None:
    """Give a library's network this dropout in place of torch's."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Dropout:
                setattr(parent, name, Dropout(layer.p))
