"""HCP with fixed boxes, as a module that can be traced."""

import torch
from torch import Tensor

from ical_ray.pipelines.export_plan import Answers, Graph
from ical_ray.pipelines.hcp.boxes import warp
from ical_ray.pipelines.hcp.model import HypothesisClassifier, Scenes


class HcpGraph(Graph):
    """Takes one image, uint8 (1, height, width, 3), and also gives the place of each class's best box."""

    model: HypothesisClassifier
    boxes: Tensor  # (H, 4)

    def __init__(self, model: HypothesisClassifier, answers: Answers, boxes: Tensor) -> None:
        super().__init__(model, answers)
        self.register_buffer("boxes", boxes)

    @property
    def output_names(self) -> list[str]:
        return [*super().output_names, "places"]

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        model = self.model
        image = inputs[0]
        if model.settings.crop_size:  # `Scenes` would look for repeated boxes, which does not trace
            features = model.features(warp(image, self.boxes, model.settings.crop_size)[None])
            features = features.half() if model.settings.half_features else features
        else:
            features = model.features(Scenes([image], self.boxes[None]))
        features = features.to(torch.float32)
        scores, places = model.locate_in(features)
        return *self.answers(scores, model.image_features(features)), features, places[:, self.answers.trained]
