"""How an image network turns its feature map, or a transformer its tokens, into one vector."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.classifier import FEATURE_LENGTH


def last_pooling(backbone: nn.Module) -> nn.Module | None:
    """Return the layer that averages the last feature map, if there is one."""
    poolings = [layer for layer in backbone.modules() if isinstance(layer, nn.AdaptiveAvgPool2d)]
    return poolings[-1] if poolings else None


def class_and_mean(class_token: Tensor, patches: Tensor) -> Tensor:
    """Join the class token (B, d) and the mean of the patches (B, P, d), each of the same length, into (B, 2d)."""
    parts = [F.normalize(class_token, dim=1), F.normalize(patches.mean(dim=1), dim=1)]
    return FEATURE_LENGTH * F.normalize(torch.cat(parts, dim=1), dim=1)
