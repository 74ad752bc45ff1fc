"""Two ways to a box's features: warp its pixels and run the network, or pool it from the image's feature map.

A vision transformer's feature map is its grid of patch tokens.

An image is uint8 (height, width, 3). Boxes (R, 4) are left, top, right and bottom, as shares of its width and height.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.classifier import Backbone
from ical_ray.models.libraries import Timm
from ical_ray.models.pooling import last_pooling


def warp(image: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Return each box stretched to a square, uint8 (R, size, size, 3). A box that shrinks is averaged, not sampled."""
    from torchvision.ops import roi_align  # slow to import

    pixels = boxes.clone()
    pixels[:, 0::2] *= image.shape[1]
    pixels[:, 1::2] *= image.shape[0]
    with torch.autocast(image.device.type, enabled=False):
        crops = roi_align(image.permute(2, 0, 1)[None].to(boxes.dtype), [pixels], size, aligned=True)
    return crops.round_().byte().permute(0, 2, 3, 1).contiguous()


def crop_features(backbone: Backbone, image: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Return the features (R, d) of each box's crop, as in the paper. A repeated box is run once."""
    distinct, places = boxes.unique(dim=0, return_inverse=True)
    batches = distinct.split(backbone.scoring_rows)
    return torch.cat([backbone.unresized(warp(image, batch, size)) for batch in batches])[places]


def shared_features(backbone: Backbone, image: Tensor, boxes: Tensor, scale: float = 1.0) -> Tensor:
    """Return the boxes' features (R, d) from one pass: the last pooling layer pools each box, not the whole map."""

    def for_each_box(layer: nn.Module, feature_maps: tuple[Tensor], pooled: Tensor) -> Tensor:
        return pool_boxes(feature_maps[0][0], boxes, *pooled.shape[2:])

    layer = last_pooling(backbone)
    if layer is None:
        raise ValueError("it has no feature map")
    images = image[None]
    if scale != 1:
        planes = F.interpolate(images.permute(0, 3, 1, 2).float(), scale_factor=scale, mode="bilinear")
        images = planes.permute(0, 2, 3, 1)
    with layer.register_forward_hook(for_each_box):
        return backbone.unresized(images)


def patch_features(backbone: Backbone, images: Tensor, boxes: Tensor) -> Tensor:
    """Return the mean of the patch tokens under each box, (B, R, d), for images of the transformer's own size."""
    assert isinstance(backbone, Timm)
    scenes = zip(backbone.patch_grid(images), boxes, strict=True)
    return torch.stack([pool_boxes(grid, image_boxes, 1, 1).flatten(1) for grid, image_boxes in scenes])


def pool_boxes(feature_map: Tensor, boxes: Tensor, rows: int, columns: int) -> Tensor:
    """Return the mean of a map (C, h, w) over each cell of a grid on each box: (R, C, rows, columns).

    A cell's mean is a weighted sum of the map's places, so all are one matrix product. `roi_align` visits each box's
    places channel by channel, which takes about as long as a small network.
    """
    down = _coverage(boxes[:, 1], boxes[:, 3], rows, feature_map.shape[1])
    across = _coverage(boxes[:, 0], boxes[:, 2], columns, feature_map.shape[2])
    weights = torch.einsum("riy,rjx->rijyx", down, across).flatten(3).to(feature_map.dtype)
    return (weights @ feature_map.flatten(1).T).permute(0, 3, 1, 2).contiguous()


def _coverage(start: Tensor, end: Tensor, cells: int, places: int) -> Tensor:
    """Return, along one axis, the share of each cell that lies on each of the map's places: (R, cells, places)."""
    steps = torch.linspace(0, 1, cells + 1, dtype=start.dtype, device=start.device)
    edges = places * (start[:, None] + (end - start)[:, None] * steps)
    covered = (edges[..., None] - torch.arange(places, device=start.device)).clamp(0, 1).diff(dim=1)
    return covered / covered.sum(dim=2, keepdim=True).clamp(min=1e-12)


@torch.no_grad()
def has_feature_map(backbone: Backbone) -> bool:
    """Whether it takes an oblong image and gives each box its own features through `shared_features`."""
    boxes = torch.tensor([[0, 0, 1, 1], [0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]])
    try:
        features = shared_features(backbone.eval(), torch.zeros(160, 224, 3, dtype=torch.uint8), boxes)
    except (ValueError, RuntimeError, AssertionError):
        return False
    return features.shape == (len(boxes), backbone.width)


@torch.no_grad()
def has_patch_grid(backbone: Backbone) -> bool:
    """Whether it is a transformer of timm's whose last tokens form a square grid, and are as wide as its features."""
    if not isinstance(backbone, Timm):
        return False
    try:
        grid = backbone.eval().patch_grid(torch.zeros(1, backbone.crop, backbone.crop, 3, dtype=torch.uint8))
    except (AttributeError, RuntimeError):
        return False
    return grid.ndim == 4 and grid.shape[1] == backbone.width
