"""What the image backbones have in common. A batch of images is a uint8 tensor (B, height, width, channels)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Pixels:
    """The images' size, and each channel's mean and standard deviation on a scale of 0 to 1."""

    height: int
    width: int
    mean: Sequence[float]
    std: Sequence[float]

    @property
    def channels(self) -> int:
        return len(self.mean)


class Standardise(nn.Module):
    """uint8 (B, H, W, C) → floats (B, C, H, W) of zero mean and unit variance, channels-last in memory."""

    mean: Tensor
    std: Tensor

    def __init__(self, pixels: Pixels) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(pixels.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(pixels.std), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).permute(0, 3, 1, 2)
