import numpy as np
import pytest
from scipy.stats import spearmanr

from ical_ray.metrics.angles import closest_pairs
from ical_ray.metrics.confusion import angle_and_confusion


def on_a_circle(*degrees):
    radians = np.radians(degrees)
    return np.stack([np.cos(radians), np.sin(radians)], axis=1) * np.arange(1, len(degrees) + 1)[:, None]


@pytest.mark.parametrize("block_rows", [1, 2, 1024])
@pytest.mark.parametrize(("degrees", "smallest"), [((0, 180), 180), ((0, 100, 200, 290, 335), 25), ((40, 90, 40), 0)])
def test_smallest_angle(degrees, smallest, block_rows):
    assert closest_pairs(on_a_circle(*degrees), 1, block_rows)[0][2] == pytest.approx(smallest, abs=1e-5)


def test_the_rank_correlation_of_angle_and_confusion():
    radians = np.radians([0, 10, 40, 100, 170])
    vectors, truth = np.stack([np.cos(radians), np.sin(radians)], axis=1), np.repeat(range(5), 10)
    predicted = truth.copy()
    predicted[:3], predicted[10], predicted[20:22] = 1, 0, 1
    degrees, errors = [10, 40, 100, 170, 30, 90, 160, 60, 130, 70], [4, 0, 0, 0, 2, 0, 0, 0, 0, 0]
    assert angle_and_confusion(truth, predicted, vectors).correlation == pytest.approx(spearmanr(degrees, errors)[0])
    assert angle_and_confusion(truth, truth, vectors) is None
    assert angle_and_confusion(truth[:40], predicted[:40], vectors) is None
