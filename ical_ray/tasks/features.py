"""A frozen backbone as a transform of Arrow batches, for Ray Data to run once."""

import numpy as np
import pyarrow as pa
import torch

from ical_ray.data.transforms import with_rows
from ical_ray.tasks.blueprint import Blueprint, Weights


class Features:
    def __init__(self, blueprint: Blueprint, weights: Weights, device: str = "cpu") -> None:
        self.inputs, self.device = blueprint.inputs, device
        self.backbone = blueprint.build(weights=weights).backbone.eval().to(device)

    @torch.no_grad()
    def __call__(self, batch: pa.Table) -> pa.Table:
        sources, rows = batch["input"].to_pylist(), self.backbone.scoring_rows
        parts = (self.inputs.encode(sources[start : start + rows]) for start in range(0, len(sources), rows))
        features = [self.backbone(torch.from_numpy(part).to(self.device)).cpu().numpy() for part in parts]
        return with_rows(batch, np.concatenate(features))
