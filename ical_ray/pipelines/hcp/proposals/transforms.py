"""Proposal and selection as transforms of blocks. They need no torch, which a Ray task would take seconds to import."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ical_ray.data.image.decoding import DEFAULT_DECODING, Decoding
from ical_ray.data.image.images import decode_whole
from ical_ray.pipelines.hcp.proposals.proposer import Files, Proposer, extent, fixed_boxes, whole_images
from ical_ray.pipelines.hcp.proposals.selection import select
from ical_ray.pipelines.steps import result_of


def images_of(block: pa.Table, max_side: int, decoding: Decoding) -> Iterator[np.ndarray]:
    for cell in block["input"]:
        image, _ = decode_whole(cell.as_py(), max_side, decoding)
        yield image


def boxes_of(block: pa.Table) -> Iterator[np.ndarray]:
    """Yield each row's boxes. Where none were proposed, that is the whole image."""
    if "boxes" not in block.column_names:
        return iter(whole_images(len(block)))
    return (np.frombuffer(cell.as_py(), np.float32).reshape(-1, 4).copy() for cell in block["boxes"])


def propose_block(
    block: pa.Table, max_side: int, decoding: Decoding, generator: str, count: int, files: Files
) -> pa.Table:
    propose = Proposer(generator, count, files)
    return result_of(block, np.stack([propose(image) for image in images_of(block, max_side, decoding)]))


def grid_block(block: pa.Table, count: int) -> pa.Table:
    """Give every row the fixed boxes, for which no image is decoded."""
    return result_of(block, np.tile(fixed_boxes(count), (len(block), 1, 1)))


def select_block(block: pa.Table, max_side: int, clusters: int, decoding: Decoding = DEFAULT_DECODING) -> pa.Table:
    """Choose places in each image's boxes. Too few are repeated, and with none the whole image stands in."""
    chosen = np.zeros((len(block), clusters), dtype=np.int32)
    for row, image, boxes in zip(chosen, images_of(block, max_side, decoding), boxes_of(block), strict=True):
        proposals_in_pixels = (boxes[1:] * extent(image)).round(3)
        places = select(proposals_in_pixels, clusters)
        if len(places):
            row[:] = 1 + np.resize(places, clusters)
    return result_of(block, chosen)


def keep_files(block: pa.Table) -> pa.Table:
    return block
