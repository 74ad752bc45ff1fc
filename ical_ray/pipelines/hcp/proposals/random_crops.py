"""The supplement's two baselines, which do not look at the image (Hosang et al. 2015).

Both draw a box's log₂(width / height), the square root of its share of the image, and its centre's x and y. The
constants are those that Hosang et al. fitted to the objects of VOC 2007's trainval images.
"""

import zlib

import numpy as np

LOWEST, HIGHEST = (np.log2(0.1905), 0.031, 0.031, 0.065), (np.log2(4.667), 0.991, 0.974, 0.935)
MEAN = (-0.2205, 0.3297, 0.5036, 0.5370)
COVARIANCE = (
    (0.8549, 0.0532, -0.0028, 0.0087),
    (0.0532, 0.0596, -0.0002, 0.0040),
    (-0.0028, -0.0002, 0.0551, -0.0006),
    (0.0087, 0.0040, -0.0006, 0.0324),
)
SHORTEST_SIDE = 5


def uniform_crops(image: np.ndarray, count: int) -> np.ndarray:
    return _boxes(_generator(image).uniform(LOWEST, HIGHEST, (count, 4)), image)


def gaussian_crops(image: np.ndarray, count: int) -> np.ndarray:
    generator, draws = _generator(image), np.empty((0, 4))
    while len(draws) < count:
        more = generator.multivariate_normal(MEAN, COVARIANCE, count, method="cholesky")
        draws = np.concatenate([draws, more[((more[:, 1:] > 0) & (more[:, 1:] <= 1)).all(axis=1)]])
    boxes = _boxes(draws[:count], image)
    return boxes - np.tile(boxes[:, :2].clip(max=0), 2)  # one that overhangs the left or the top moves inward


def _generator(image: np.ndarray) -> np.random.Generator:
    """Seeded by the pixels, so that an image has the same boxes in training and in every later prediction."""
    return np.random.default_rng(zlib.crc32(image.tobytes()))


def _boxes(draws: np.ndarray, image: np.ndarray) -> np.ndarray:
    (height, width, _), aspect, scale = image.shape, 2 ** draws[:, 0], draws[:, 1]
    tall = scale * np.sqrt(width * height / aspect)
    sides, centres = np.stack([aspect * tall, tall], axis=1).clip(min=SHORTEST_SIDE), draws[:, 2:] * [width, height]
    return np.concatenate([centres - sides / 2, centres + sides / 2], axis=1)
