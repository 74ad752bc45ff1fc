"""Proposal and selection as transforms of Arrow batches, for Ray Data to run once."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ical_ray.data.image.decoding import DEFAULT_DECODING, Decoding
from ical_ray.data.image.images import decode_whole
from ical_ray.pipelines.hcp.proposals.proposer import Files, Proposer, extent, whole_images
from ical_ray.pipelines.hcp.proposals.selection import select
from ical_ray.pipelines.transforms import with_rows


def images_of(batch: pa.Table, max_side: int, decoding: Decoding) -> Iterator[np.ndarray]:
    return (decode_whole(cell.as_py(), max_side, decoding)[0] for cell in batch["input"])


def boxes_of(batch: pa.Table) -> Iterator[np.ndarray]:
    if "boxes" not in batch.column_names:
        return iter(whole_images(len(batch)))
    return (np.frombuffer(cell.as_py(), np.float32).reshape(-1, 4).copy() for cell in batch["boxes"])


def propose_batch(
    batch: pa.Table, max_side: int, decoding: Decoding, generator: str, count: int, files: Files
) -> pa.Table:
    propose = Proposer(generator, count, files)
    return with_rows(batch, np.stack([propose(image) for image in images_of(batch, max_side, decoding)]))


def select_batch(batch: pa.Table, max_side: int, clusters: int, decoding: Decoding = DEFAULT_DECODING) -> pa.Table:
    """Places in each image's boxes, of which 0 is the whole image. Too few are repeated, and none become that."""
    chosen = np.zeros((len(batch), clusters), dtype=np.int32)
    for row, image, boxes in zip(chosen, images_of(batch, max_side, decoding), boxes_of(batch), strict=True):
        if len(places := select((boxes[1:] * extent(image)).round(3), clusters)):
            row[:] = 1 + np.resize(places, clusters)
    return with_rows(batch, chosen)
