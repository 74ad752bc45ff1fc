"""What the image backbones have in common. A batch of images is a uint8 tensor (B, height, width, channels)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ical_ray.models.classifier import Backbone
from ical_ray.models.winograd import Conv3x3, suits_this_processor


@dataclass(frozen=True)
class Pixels:
    """The images' size, and each channel's mean and standard deviation on a scale of 0 to 1."""

    height: int
    width: int
    mean: Sequence[float]
    std: Sequence[float]
    centre_crop: bool = False  # whether a library's network cuts off the border, as its own transform does

    @property
    def channels(self) -> int:
        return len(self.mean)


class Standardise(nn.Module):
    """Maps uint8 (B, H, W, C) to floats (B, C, H, W) of zero mean and unit variance, channels-last in memory."""

    mean: Tensor
    std: Tensor

    def __init__(self, pixels: Pixels) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(pixels.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(pixels.std), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).permute(0, 3, 1, 2)


class LayeredBackbone(Backbone):
    """Standardises the images, and passes them through a list of layers that ends in `width` features."""

    def __init__(self, pixels: Pixels, layers: Sequence[nn.Module], width: int) -> None:
        super().__init__()
        self.width = width
        self.layers = nn.Sequential(Standardise(pixels), *layers)

    def set_fast_path(self, enabled: bool) -> None:
        super().set_fast_path(enabled)
        for layer in self.modules():
            if isinstance(layer, Conv3x3):
                layer.winograd = enabled and suits_this_processor()

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)


def conv(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    """Return a convolution without bias, padded to keep the size, and with He's initialisation."""
    if (size, stride, groups) == (3, 1, 1):
        layer: nn.Conv2d = Conv3x3(inputs, outputs)
    else:
        layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


def norm_relu(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


def global_mean() -> nn.Sequential:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


def blocks_per_stage(depth: int, outside: int, layers_per_block: int) -> int:
    """Return the number of blocks in each of three equal stages, given that `outside` layers lie in none."""
    blocks, rest = divmod(depth - outside, 3 * layers_per_block)
    if rest or blocks < 1:
        raise ValueError(f"depth must be {3 * layers_per_block}n + {outside} for a whole n ≥ 1, not {depth}")
    return blocks
