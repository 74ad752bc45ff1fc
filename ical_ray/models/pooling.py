"""Where an image network turns its feature map into one vector."""

from torch import nn


def last_pooling(backbone: nn.Module) -> nn.Module | None:
    """Return the layer that averages the last feature map, if there is one."""
    poolings = [layer for layer in backbone.modules() if isinstance(layer, nn.AdaptiveAvgPool2d)]
    return poolings[-1] if poolings else None
