"""A loss of your own: the focal loss (Lin et al. 2017), which down-weights the rows that are already easy.

ical compare data.name=digits 'compare.losses=[softmax,py:examples.focal:Focal]' loss.args.gamma=1
"""

from torch import nn
from torch.nn import functional as F


class Focal(nn.Module):
    """(1 − p)^γ · −log p, where p is the true class's probability."""

    def __init__(self, setting, gamma: float = 2.0):
        super().__init__()
        self.gamma = gamma

    def forward(self, outputs, labels):
        surprise = F.cross_entropy(outputs.logits, labels, reduction="none")  # (B,)
        # At p = 1, a γ below 1 would have an infinite gradient.
        return (1 - (-surprise).exp()).clamp(min=1e-6) ** self.gamma * surprise
