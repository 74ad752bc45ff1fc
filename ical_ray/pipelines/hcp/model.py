"""Hypotheses-CNN-Pooling: one network scores each of an image's H hypotheses, and each class keeps its best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.classifier import FEATURE_LENGTH, Backbone, Classifier, Head, softmax_log_odds
from ical_ray.pipelines.hcp.boxes import crop_features, patch_features, shared_features

# So many crops stand for an image in `familiarity`. Each costs a pass through the network for every reference row.
EMBEDDED_CROPS = 8


@dataclass(frozen=True)
class Scenes:
    """B images, each as `HcpConfig.network_input` gives it, and their boxes (B, H, 4)."""

    images: Sequence[Tensor]
    boxes: Tensor

    def to(self, device: torch.device | str) -> "Scenes":
        return Scenes([image.to(device) for image in self.images], self.boxes.to(device))


@dataclass(frozen=True)
class Settings:
    crop_size: int | None  # None pools the boxes from one feature map
    scale: float = 1.0  # of the image, for that map
    patch_grid: bool = False  # that map is a transformer's
    normalise: bool = True
    classes_compete: bool = False  # the loss has a softmax over the classes
    pool_probabilities: bool = False
    pretrained: bool = False
    half_features: bool = False  # as a frozen backbone's are cached


class HypothesisClassifier(Classifier):
    """Takes `Scenes`, or what was made of them beforehand: crops (B, H, size, size, 3) or features (B, H, d)."""

    centre: Tensor

    def __init__(self, backbone: Backbone, head: Head, settings: Settings) -> None:
        super().__init__(backbone, head)
        self.settings = settings
        self.register_buffer("centre", torch.zeros(backbone.width))
        nn.init.normal_(head.weight, std=0.01)
        if head.bias is not None:
            nn.init.zeros_(head.bias)

    @property
    def scoring_rows(self) -> int:
        """Whole images. The backbone's number bounds the crops of one image."""
        return min(4, self.backbone.scoring_rows)

    def train(self, mode: bool = True) -> Self:
        """Pretrained statistics stay as they are: one image, or the crops of a few, would give poor ones."""
        super().train(mode)
        for layer in self.modules():
            if self.settings.pretrained and isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self

    def features(self, inputs: Scenes | Tensor) -> Tensor:
        """Return each box's features (B, H, d)."""
        if isinstance(inputs, Tensor):
            return self.backbone.unresized(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])
        if self.settings.patch_grid:
            features = patch_features(self.backbone, torch.stack(list(inputs.images)), inputs.boxes)
        else:
            scenes = zip(inputs.images, inputs.boxes, strict=True)
            features = torch.stack([self._box_features(image, boxes) for image, boxes in scenes])
        return features.half() if self.settings.half_features else features

    def _box_features(self, image: Tensor, boxes: Tensor) -> Tensor:
        if self.settings.crop_size:
            return crop_features(self.backbone, image, boxes, self.settings.crop_size)
        return shared_features(self.backbone, image, boxes, self.settings.scale)

    def head_inputs(self, features: Tensor) -> Tensor:
        """Normalise the features. Small boxes have longer ones than large boxes, and would win every maximum."""
        features = features.to(self.centre.dtype)
        return FEATURE_LENGTH * F.normalize(features, dim=-1) - self.centre if self.settings.normalise else features

    def mean_head_input(self, inputs: Scenes | Tensor) -> Tensor:
        """Return each image's mean over its boxes (B, d)."""
        return self.head_inputs(self.features(inputs)).mean(dim=1)

    def logits(self, features: Tensor) -> Tensor:
        """Cross-hypothesis max pooling, (B, K). A class's gradient reaches only its best hypothesis."""
        return self.head(self.head_inputs(features)).max(dim=1).values

    def locate(self, inputs: Scenes | Tensor) -> tuple[Tensor, Tensor]:
        """Return each class's score as log-odds, and the place of its best hypothesis. Both are (B, K)."""
        return self.locate_in(self.features(inputs))

    def locate_in(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """As `locate`, from the boxes' features (B, H, d)."""
        box_logits = self.head(self.head_inputs(features))
        if self.settings.pool_probabilities:
            return softmax_log_odds(box_logits).max(dim=1)
        scores, places = box_logits.max(dim=1)
        return (softmax_log_odds(scores) if self.settings.classes_compete else scores), places

    def image_features(self, features: Tensor) -> Tensor:
        """Return the mean direction (B, d) of each image's boxes' features."""
        if self.settings.crop_size:
            features = features[:, :EMBEDDED_CROPS]
        return F.normalize(features.float(), dim=-1).mean(dim=1)

    def scores_and_features(self, inputs: Scenes | Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(inputs)
        return self.locate_in(features)[0], self.image_features(features)

    def forward(self, inputs: Scenes | Tensor) -> Tensor:
        return self.locate(inputs)[0]
