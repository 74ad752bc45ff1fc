"""The transforms of Arrow batches that need torch, for Ray Data to run once: a frozen backbone, and warping."""

import numpy as np
import pyarrow as pa
import torch

from ical_ray.data.image.decoding import Decoding
from ical_ray.pipelines.hcp.boxes import warp
from ical_ray.pipelines.hcp.model import Scenes
from ical_ray.pipelines.hcp.proposals.transforms import boxes_of, images_of
from ical_ray.pipelines.model_config import ModelConfig, Weights
from ical_ray.pipelines.transforms import with_rows


class Features:
    """Each row's features, or those of each of its boxes."""

    def __init__(self, model_config: ModelConfig, weights: Weights, device: str = "cpu") -> None:
        self.model_config, self.device = model_config, device
        self.model = model_config.build(weights=weights).eval().to(device)

    @torch.no_grad()
    def __call__(self, batch: pa.Table) -> pa.Table:
        rows = self.model.scoring_rows
        parts = (self.inputs(batch.slice(start, rows)).to(self.device) for start in range(0, len(batch), rows))
        return with_rows(batch, np.concatenate([self.model.features(part).cpu().numpy() for part in parts]))

    def inputs(self, batch: pa.Table) -> Scenes | torch.Tensor:
        if not (hypotheses := self.model_config.hypotheses):
            return torch.from_numpy(self.model_config.inputs.encode(batch["input"].to_pylist()))
        images = [
            torch.from_numpy(image) for image in images_of(batch, hypotheses.max_side, self.model_config.decoding)
        ]
        return Scenes(images, torch.from_numpy(np.stack(list(boxes_of(batch)))))


def warp_batch(batch: pa.Table, max_side: int, decoding: Decoding, size: int) -> pa.Table:
    """The whole image, and then the boxes that were chosen for training, if any were."""
    chosen = batch["chosen"].to_pylist() if "chosen" in batch.column_names else [b""] * len(batch)
    crops = [
        warp(torch.from_numpy(image), torch.from_numpy(boxes[[0, *np.frombuffer(places, np.int32)]]), size).numpy()
        for image, boxes, places in zip(images_of(batch, max_side, decoding), boxes_of(batch), chosen, strict=True)
    ]
    return with_rows(batch, np.stack(crops))
