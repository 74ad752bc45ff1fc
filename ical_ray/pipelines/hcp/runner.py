"""An exported HCP model's way from images to outputs. Its boxes are the same for every image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ical_ray.data.image.images import decode_whole
from ical_ray.pipelines.hcp.proposals.grid import in_pixels
from ical_ray.pipelines.images.runner import ImageRunner
from ical_ray.pipelines.runner import Arrays, row_of


class HcpRunner(ImageRunner):
    def __call__(self, inputs: Sequence[Any]) -> list[Arrays]:
        boxes = np.array(self.settings["boxes"], dtype=np.float32)
        rows = []
        for source in inputs:
            image, size = decode_whole(source, self.settings["max_side"], self.decoding)
            pixels = self.pixels_of(image) if self.settings["patch_grid"] else image[None]
            row = row_of(self.graph({"pixels": pixels}))
            rows.append(row | {"boxes": in_pixels(boxes[row["places"]], size)})
        return rows
