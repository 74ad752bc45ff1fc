"""Augments a whole batch of uint8 images (B, H, W, C) at once, on its device, from the default generator."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ERASE_ATTEMPTS = 10


class Augment(nn.Module):
    """Applies `steps`: some of crop, flip and erase, joined by hyphens. `mean` is each channel's, from 0 to 1."""

    fill: Tensor

    def __init__(self, steps: str, mean: Sequence[float]) -> None:
        super().__init__()
        self.steps = steps.split("-")
        self.register_buffer("fill", (255 * torch.tensor(mean)).round().byte(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        # An eighth of the side is the paper's 4 pixels, at 32 and at 28.
        shift = math.ceil(images.shape[1] / 8) if "crop" in self.steps else 0
        images = crop_and_flip(images, shift, flip="flip" in self.steps)
        return erase(images, self.fill) if "erase" in self.steps else images


def crop_and_flip(images: Tensor, shift: int, flip: bool) -> Tensor:
    """Pad by `shift` black pixels, crop back at random, and mirror half: all in one gather."""
    count, height, width, _ = images.shape
    device = images.device
    top, left = torch.randint(2 * shift + 1, (2, count, 1), device=device)
    rows = top + torch.arange(height, device=device)
    columns = left + torch.arange(width, device=device)
    if flip:
        is_flipped = torch.rand(count, 1, device=device) < 0.5
        columns = torch.where(is_flipped, columns.flip(1), columns)
    padded = F.pad(images, (0, 0, shift, shift, shift, shift))
    image_indices = torch.arange(count, device=device)
    return padded[image_indices[:, None, None], rows[:, :, None], columns[:, None, :]]


def erase(images: Tensor, fill: Tensor) -> Tensor:
    """Apply Random Erasing (Zhong et al. 2017): in half the images, fill a box of 2% to 40% of the area."""
    count, height, width, _ = images.shape
    device = images.device
    # Several boxes are drawn for each image, and the first that fits is used.
    area = torch.empty(count, ERASE_ATTEMPTS, device=device).uniform_(0.02, 0.4) * height * width
    aspect = torch.empty_like(area).uniform_(0.3, 1 / 0.3)
    box_heights = (area * aspect).sqrt().round()
    box_widths = (area / aspect).sqrt().round()
    fits = (box_heights < height) & (box_widths < width)
    any_fits, first_fit = fits.byte().max(dim=1, keepdim=True)
    is_erased = any_fits.bool() & (torch.rand(count, 1, device=device) < 0.5)

    def random_span(size: Tensor, side: int) -> Tensor:
        start = (torch.rand_like(size) * (side - size + 1)).floor()
        positions = torch.arange(side, device=device)
        return is_erased & (positions >= start) & (positions < start + size)

    in_rows = random_span(box_heights.gather(1, first_fit), height)
    in_columns = random_span(box_widths.gather(1, first_fit), width)
    in_box = in_rows[:, :, None] & in_columns[:, None, :]
    return torch.where(in_box[..., None], fill, images)
