import numpy as np
import pytest

from ical_ray.metrics.angles import min_angle_degrees
from ical_ray.tasks.config import TaskConfig
from ical_ray.tasks.single_label import SingleLabel


def on_a_circle(*degrees):
    radians = np.radians(degrees)
    return np.stack([np.cos(radians), np.sin(radians)], axis=1) * np.arange(1, len(degrees) + 1)[:, None]


@pytest.mark.parametrize("block_rows", [1, 2, 1024])
@pytest.mark.parametrize(("degrees", "smallest"), [((0, 180), 180), ((0, 100, 200, 290, 335), 25), ((40, 90, 40), 0)])
def test_smallest_angle(degrees, smallest, block_rows):
    assert min_angle_degrees(on_a_circle(*degrees), block_rows) == pytest.approx(smallest, abs=1e-5)


def test_the_scores_of_a_worked_example():
    truth, predicted = np.array([0, 0, 1, 1, 1, 0]), np.array([0, 1, 0, 1, 1, 2])
    task = SingleLabel(TaskConfig(classes=list("abcd")))
    found = task.evaluate(np.eye(4)[predicted], truth, on_a_circle(0, 30, 90, 200))
    assert found["metrics"] == {"test_accuracy": 0.5, "test_rows": 6, "min_angle_degrees": pytest.approx(30)}
    assert found["confused"] == [
        {"classes": ["a", "b"], "errors": 2, "angle_degrees": pytest.approx(30)},
        {"classes": ["a", "c"], "errors": 1, "angle_degrees": pytest.approx(90)},
    ]
    assert found["classes"]["a"] == {"rows": 3, "precision": 1 / 2, "recall": 1 / 3}
    assert found["classes"]["d"] == {"rows": 0, "precision": None, "recall": None}
