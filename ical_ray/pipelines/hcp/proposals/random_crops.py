"""The supplement's two baselines, which do not look at the image (Hosang et al. 2015).

Both draw a box's log₂(width / height), the square root of its share of the image, and its centre's x and y. The
constants are those that Hosang et al. fitted to the objects of VOC 2007's trainval images.
"""

import zlib

import numpy as np

LOWEST = (np.log2(0.1905), 0.031, 0.031, 0.065)
HIGHEST = (np.log2(4.667), 0.991, 0.974, 0.935)
MEAN = (-0.2205, 0.3297, 0.5036, 0.5370)
COVARIANCE = (
    (0.8549, 0.0532, -0.0028, 0.0087),
    (0.0532, 0.0596, -0.0002, 0.0040),
    (-0.0028, -0.0002, 0.0551, -0.0006),
    (0.0087, 0.0040, -0.0006, 0.0324),
)
SHORTEST_SIDE = 5


def uniform_crops(image: np.ndarray, count: int) -> np.ndarray:
    draws = _generator_for(image).uniform(LOWEST, HIGHEST, (count, 4))
    return _draws_to_boxes(draws, image)


def gaussian_crops(image: np.ndarray, count: int) -> np.ndarray:
    generator = _generator_for(image)
    draws = np.empty((0, 4))
    while len(draws) < count:
        candidates = generator.multivariate_normal(MEAN, COVARIANCE, count, method="cholesky")
        scale_and_centre = candidates[:, 1:]
        is_valid = ((scale_and_centre > 0) & (scale_and_centre <= 1)).all(axis=1)
        draws = np.concatenate([draws, candidates[is_valid]])
    boxes = _draws_to_boxes(draws[:count], image)
    return boxes - np.tile(boxes[:, :2].clip(max=0), 2)  # one that overhangs the left or the top moves inward


def _generator_for(image: np.ndarray) -> np.random.Generator:
    """Return a generator seeded by the pixels, so that an image has the same boxes in training and in prediction."""
    return np.random.default_rng(zlib.crc32(image.tobytes()))


def _draws_to_boxes(draws: np.ndarray, image: np.ndarray) -> np.ndarray:
    height, width, _ = image.shape
    aspect = 2 ** draws[:, 0]
    scale = draws[:, 1]
    box_height = scale * np.sqrt(width * height / aspect)
    sides = np.stack([aspect * box_height, box_height], axis=1).clip(min=SHORTEST_SIDE)
    centres = draws[:, 2:] * [width, height]
    return np.concatenate([centres - sides / 2, centres + sides / 2], axis=1)
