"""Fixed boxes, the same for every image: the cells of a grid of 1 × 1, then of 2 × 2, of 3 × 3, and so on."""

import numpy as np


def grid_boxes(count: int) -> np.ndarray:
    """Return the cells (n, 4) of as many whole grids as fit in `count`, as fractions of an image's sides."""
    cells: list[tuple[float, ...]] = []
    side = 1
    while len(cells) + side**2 <= count:
        for row, column in np.ndindex(side, side):
            cells.append((column / side, row / side, (column + 1) / side, (row + 1) / side))
        side += 1
    return np.array(cells, dtype=np.float32).reshape(-1, 4)


def in_pixels(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return boxes (n, 4) of fractions in the whole pixels of an image of this width and height, rounded outwards."""
    pixels = (boxes * np.tile(size, 2)).round(2)
    return np.hstack([np.floor(pixels[:, :2]), np.ceil(pixels[:, 2:])]).astype(np.int64)
