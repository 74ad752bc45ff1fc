"""`hypotheses.generator` → the same number of boxes for every image, whatever the generator finds."""

import hashlib
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ical_ray.pipelines.hcp.proposals import bing
from ical_ray.pipelines.hcp.proposals.edgeboxes import edge_boxes, gradient_edges, structured_edges
from ical_ray.pipelines.hcp.proposals.grid import grid_boxes
from ical_ray.pipelines.hcp.proposals.random_crops import gaussian_crops, uniform_crops

EDGE_MODEL = "structured-edges.yml.gz"
WHOLE_IMAGE = (0, 0, 1, 1)
# A generator's model: the content of each file, by name.
Files = Mapping[str, bytes]


class Proposer:
    """Proposes `count` boxes for an image, with the named generator and its model's files."""

    def __init__(self, generator: str, count: int, files: Files) -> None:
        self.count = count
        self.arguments = (generator, count, files)
        self.scratch = tempfile.TemporaryDirectory(prefix="ical-")  # OpenCV reads models from a disk only
        folder = Path(self.scratch.name)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        edges = structured_edges(folder / EDGE_MODEL) if EDGE_MODEL in files else gradient_edges
        generators: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
            "edgeboxes": partial(edge_boxes, edges=edges),
            "bing": partial(bing.bing, model_dir=folder),
            "gaussian": gaussian_crops,
            "uniform": uniform_crops,
        }
        self.generate = generators.get(generator)  # none for the grid

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the arguments, since a copy in another process needs a folder of its own."""
        return Proposer, self.arguments

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Return boxes (1 + count, 4), as fractions of the image's sides: the whole image, then its hypotheses.

        Too few are repeated, which changes no maximum. If there is none, the whole image stands in.
        """
        if not self.generate or not self.count:
            return fixed_boxes(self.count)
        boxes = (self.generate(image, self.count) / extent(image)).clip(0, 1).astype(np.float32)
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        boxes = boxes[has_area]
        hypotheses = np.resize(boxes if len(boxes) else WHOLE_IMAGE, (self.count, 4))
        return np.vstack([WHOLE_IMAGE, hypotheses]).astype(np.float32)


def fixed_boxes(count: int) -> np.ndarray:
    """Return the boxes (1 + count, 4) that every image gets from the `grid`: the whole image, then the cells."""
    return np.vstack([WHOLE_IMAGE, np.resize(grid_boxes(count), (count, 4))]).astype(np.float32)


def whole_images(rows: int) -> np.ndarray:
    """Return the boxes (rows, 1, 4) of images for which none is proposed."""
    return np.tile(np.array(WHOLE_IMAGE, np.float32), (rows, 1, 1))


def fingerprint_of(files: Files) -> str | None:
    return hashlib.sha256(b"".join(files[name] for name in sorted(files))).hexdigest() if files else None


def extent(image: np.ndarray) -> np.ndarray:
    """Return (W, H, W, H), which turns a box's fractions into pixels."""
    height, width = image.shape[:2]
    return np.array([width, height, width, height])
