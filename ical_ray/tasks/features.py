"""A frozen backbone as a transform of Arrow batches, for Ray Data to run once."""

import numpy as np
import pyarrow as pa
import torch

from ical_ray.data.transforms import with_rows
from ical_ray.tasks.blueprint import Blueprint, Weights

BATCH_ROWS = 32


@torch.no_grad()
def features_batch(batch: pa.Table, blueprint: Blueprint, weights: Weights, device: str = "cpu") -> pa.Table:
    backbone = blueprint.build(weights=weights).backbone.eval().to(device)
    sources = batch["input"].to_pylist()
    features = [
        backbone(torch.from_numpy(blueprint.inputs.encode(sources[start : start + BATCH_ROWS])).to(device))
        .cpu()
        .numpy()
        for start in range(0, len(sources), BATCH_ROWS)
    ]
    return with_rows(batch, np.concatenate(features))
