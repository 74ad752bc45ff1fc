"""HCP's preprocessing. Place 0 among an image's boxes is the whole image.

| Array | Holds |
| --- | --- |
| `boxes` | (N, 1 + count, 4), as shares of each image's sides |
| `chosen` | (N, clusters) places in `boxes`, on which the second stage trains |
| `inputs` | a frozen backbone's features of every box, or the whole image and the chosen boxes as crops |
| `images` | the files' contents, where a backbone that trains has yet to see them |
"""

from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pyarrow as pa
import torch

from ical_ray.data.image.decoding import Decoding
from ical_ray.pipelines.hcp.boxes import warp
from ical_ray.pipelines.hcp.proposals.proposer import Files
from ical_ray.pipelines.hcp.proposals.transforms import (
    boxes_of,
    grid_block,
    images_of,
    keep_files,
    propose_block,
    select_block,
)
from ical_ray.pipelines.hcp.spec import HcpConfig
from ical_ray.pipelines.steps import FILE_CONTENTS, Step, result_of

BLOCK_ROWS = 32  # which take a good part of a second each


def steps_of(config: HcpConfig, files: Files, clusters: int, feature_step: Step | None, streamed: bool) -> list[Step]:
    """Return the steps of an HCP job. `feature_step` is that of a frozen backbone on whole images."""
    hypotheses = config.hypotheses
    clusters = clusters if hypotheses.count else 0
    steps = []
    if hypotheses.count:
        steps.append(_grid_step(hypotheses.count) if hypotheses.generator == "grid" else _proposal_step(config, files))
    if clusters:
        steps.append(_selection_step(config, clusters))
    earlier = tuple(step.output for step in steps)

    if feature_step:
        box_feature_step = replace(
            feature_step,
            name="box features",
            settings=[_box_settings(config), hypotheses.warps, hypotheses.scale, feature_step.settings],
            needs=earlier[:1],
            dtype="float16",
            row_shape=(1 + hypotheses.count, *feature_step.row_shape),
            max_block_rows=BLOCK_ROWS,
        )
        return [*steps, box_feature_step]
    if hypotheses.warps:
        steps.append(_crop_step(config, clusters, earlier))
    if streamed:
        steps.append(_file_step())
    return steps


def _box_settings(config: HcpConfig) -> list[object]:
    """Return all that an image's boxes depend on."""
    hypotheses = config.hypotheses
    pixels: list[object] = [hypotheses.max_side, asdict(config.inputs.decoding)]
    if not hypotheses.count:
        return pixels
    return [*pixels, hypotheses.generator, hypotheses.count, hypotheses.files_fingerprint]


def _grid_step(count: int) -> Step:
    return Step(
        name="grid",
        settings=count,
        message="Laying out the boxes",
        output="boxes",
        transform=partial(grid_block, count=count),
        dtype="float32",
        row_shape=(1 + count, 4),
    )


def _proposal_step(config: HcpConfig, files: Files) -> Step:
    hypotheses = config.hypotheses
    transform = partial(
        propose_block,
        max_side=hypotheses.max_side,
        decoding=config.inputs.decoding,
        generator=hypotheses.generator,
        count=hypotheses.count,
        files=files,
    )
    return Step(
        name="boxes",
        settings=_box_settings(config),
        message="Proposing hypotheses",
        output="boxes",
        transform=transform,
        dtype="float32",
        row_shape=(1 + hypotheses.count, 4),
        max_block_rows=BLOCK_ROWS,
        reuses_rows=True,
    )


def _selection_step(config: HcpConfig, clusters: int) -> Step:
    return Step(
        name="clusters",
        settings=[_box_settings(config), clusters],
        message="Clustering hypotheses",
        output="chosen",
        needs=("boxes",),
        transform=partial(
            select_block, max_side=config.hypotheses.max_side, decoding=config.inputs.decoding, clusters=clusters
        ),
        dtype="int32",
        row_shape=(clusters,),
        max_block_rows=BLOCK_ROWS,
        reuses_rows=True,
    )


def _crop_step(config: HcpConfig, clusters: int, needs: tuple[str, ...]) -> Step:
    inputs = config.inputs
    return Step(
        name="crops",
        settings=[_box_settings(config), clusters, inputs.shape],
        message="Warping crops",
        needs=needs,
        transform=partial(
            _warp_block, max_side=config.hypotheses.max_side, decoding=inputs.decoding, size=inputs.height
        ),
        dtype="uint8",
        row_shape=(1 + clusters, *inputs.shape),
        max_block_rows=BLOCK_ROWS,
        skips_test_rows=True,  # which are scored on all their boxes
    )


def _file_step() -> Step:
    return Step(
        name="files",
        settings=None,
        message="Storing the images",
        output="images",
        transform=keep_files,
        dtype=FILE_CONTENTS,
        row_shape=(),
    )


def _warp_block(block: pa.Table, max_side: int, decoding: Decoding, size: int) -> pa.Table:
    """Warp the whole image, and then the boxes that were chosen for training, if any were."""
    chosen = block["chosen"].to_pylist() if "chosen" in block.column_names else [b""] * len(block)
    crops = []
    for image, boxes, places in zip(images_of(block, max_side, decoding), boxes_of(block), chosen, strict=True):
        wanted = boxes[[0, *np.frombuffer(places, np.int32)]]
        crops.append(warp(torch.from_numpy(image), torch.from_numpy(wanted), size).numpy())
    return result_of(block, np.stack(crops))
